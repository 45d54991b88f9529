package golang

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// damaged is this process's memory, with a bit flipped in about one read of every so many.
type damaged struct {
	file   *os.File
	random *rand.Rand
	every  int
}

func (d damaged) Read(address uint64, into []byte) error {
	_, err := d.file.ReadAt(into, int64(address))
	if d.every > 0 && len(into) > 0 && d.random.IntN(d.every) == 0 {
		into[d.random.IntN(len(into))] ^= 1 << d.random.IntN(8)
	}
	return err
}

func (d damaged) gather(pieces []Piece) {
	for i := range pieces {
		if data := make([]byte, pieces[i].Size); d.Read(pieces[i].Address, data) == nil {
			pieces[i].Data = data
		}
	}
}

func (d damaged) goroutines(scheduler *Scheduler) (found []Goroutine, _ error) {
	list, err := scheduler.List(d, 0)
	if list != nil {
		err = list.Read([]Gather{d.gather}, func(g *Goroutine) { found = append(found, *g) })
	}
	return found, err
}

func (damaged) Forget()                                     {}
func (damaged) ReadTogether([]runtimes.Piece, []byte) error { return errors.ErrUnsupported }
func (damaged) Executable(uint64) bool                      { return false }
func (damaged) Walk(*stack.Registers) stack.Backtrace       { return stack.Backtrace{} }
func (damaged) Options() runtimes.Options                   { return runtimes.Options{} }

func open(t *testing.T, path string) *os.File {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func ownFile(t *testing.T) *elffile.File {
	executable := open(t, "/proc/self/exe")
	info, err := executable.Stat()
	if err != nil {
		t.Fatal(err)
	}
	file, err := elffile.Open(executable, info.Size())
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestGoroutinesInDamagedMemory(t *testing.T) {
	scheduler, err := FindScheduler(ownFile(t))
	if scheduler == nil {
		t.Fatal("no scheduler:", err)
	}
	memory := damaged{file: open(t, "/proc/self/mem"), random: rand.New(rand.NewPCG(1, 2))}
	found, err := memory.goroutines(scheduler)
	if !slices.ContainsFunc(found, func(g Goroutine) bool { return g.ID == 1 }) {
		t.Fatalf("no main goroutine among %d: %v", len(found), err)
	}
	for round := range 100 {
		memory.every = 10 + 10*round
		watched := watched{scheduler: scheduler, labels: description{Labels: 8, InMap: round%2 == 0}, process: memory}
		_ = watched.Discover(func(key uint64) {
			if labels := watched.Look(key, 0).Context; len(labels) > runtimes.MaxLabels {
				t.Fatal(labels)
			}
		})
		found, _ := memory.goroutines(scheduler)
		for _, g := range found {
			if size := uint64(len(g.Stack)); size > maxStackCopy || size > 0 && (g.SP < g.Low || g.SP+size > g.High) {
				t.Fatalf("%d bytes at %#x of a stack from %#x to %#x", size, g.SP, g.Low, g.High)
			}
		}
	}
}
