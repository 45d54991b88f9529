package runtimes

import (
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/source"
)

// greedy is a process whose every code object claims a megabyte.
type greedy struct {
	Fixed
	reads int
}

func (*greedy) Description() any { return nil }
func (*greedy) Bytes() int       { return 1 << 20 }

func (g *greedy) ReadCode(*Instance, source.CodeID) (Code, error) {
	g.reads++
	return g, nil
}

func TestCodesAreBoundedByBytes(t *testing.T) {
	process := new(greedy)
	in := &Instance{Build: process, Codes: new(Codes)}
	show := func(address uint64) { in.Locate(source.ScriptFrame{CodeID: source.CodeID{Address: address}}) }
	for address := range uint64(1000) {
		if show(address); len(in.Codes.known) > maxCodeBytes>>20 {
			t.Fatalf("%d MB are held", len(in.Codes.known))
		}
	}
	if held := in.Codes.Age() >> 20; held != len(in.Codes.known) || held < 2 {
		t.Errorf("%d MB are counted for %d objects", held, len(in.Codes.known))
	}
	show(999)
	in.Codes.Age()
	held := in.Codes.Shrink() >> 20
	if show(999); held != 1 || process.reads != 1000 {
		t.Errorf("%d MB are left after %d reads; want only the object in use, read once", held, process.reads)
	}
}

// bundled is a process whose code objects are all of one script.
type bundled struct{ scriptsRead int }

func (*bundled) Description() any { return nil }

func (b *bundled) ReadCode(in *Instance, _ source.CodeID) (Code, error) {
	if script := (source.CodeID{Address: 1 << 40}); in.Codes.Shared(script) == nil {
		b.scriptsRead++
		in.Codes.Share(script, new(greedy))
	}
	return Fixed{}, nil
}

func TestSharedPartStaysWhileCodeHoldsIt(t *testing.T) {
	process := new(bundled)
	in := &Instance{Build: process, Codes: new(Codes)}
	for range 2 * longestIdle {
		if in.Locate(source.ScriptFrame{}); in.Codes.Age() < 1<<20 {
			t.Fatal("the script is held, and is not counted")
		}
	}
	if in.Locate(source.ScriptFrame{CodeID: source.CodeID{Address: 1}}); process.scriptsRead != 1 {
		t.Errorf("the script was read %d times", process.scriptsRead)
	}
	for range longestIdle {
		in.Codes.Age()
	}
	if held := in.Codes.Age(); held != 0 {
		t.Errorf("%d bytes are left once nothing is sampled", held)
	}
}

// growing is a process whose one script keeps a megabyte for each code object that is read.
type growing struct{ bytes int }

func (*growing) Description() any { return nil }
func (g *growing) Bytes() int     { return g.bytes }

func (g *growing) ReadCode(in *Instance, _ source.CodeID) (Code, error) {
	if script := (source.CodeID{Address: 1 << 40}); in.Codes.Shared(script) == nil {
		in.Codes.Share(script, g)
	}
	g.bytes += 1 << 20
	return Fixed{}, nil
}

func TestSharedPartIsChargedAsItGrows(t *testing.T) {
	in := &Instance{Build: new(growing), Codes: new(Codes)}
	for address := range uint64(5) {
		in.Locate(source.ScriptFrame{CodeID: source.CodeID{Address: address}})
	}
	if held := in.Codes.Age() >> 20; held != 5 {
		t.Errorf("%d MB are counted, want 5", held)
	}
}
