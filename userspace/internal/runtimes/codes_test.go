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
