package inspect

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/golang"
)

func TestGatherGivesEachPieceThatCanBeRead(t *testing.T) {
	const pages = 64
	holes := []uint64{0, 7, 8, 30, pages - 1}
	area, err := unix.Mmap(-1, 0, pages*pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(area) }()
	_, _ = rand.NewChaCha8([32]byte{}).Read(area)
	for _, hole := range holes {
		if err := unix.Mprotect(area[hole*pageSize:][:pageSize], unix.PROT_NONE); err != nil {
			t.Fatal(err)
		}
	}
	base, random, own := uint64(uintptr(unsafe.Pointer(&area[0]))), rand.New(rand.NewPCG(1, 2)), proc.Memory(os.Getpid())
	for name, source := range map[string]io.ReaderAt{"many runs a call": own, "one run a call": struct{ io.ReaderAt }{own}} {
		g := gatherer{source: source}
		for _, count := range []int{0, 1, 10, 3 * maxRuns} {
			pieces, at := make([]golang.Piece, count), uint64(0)
			for i := range pieces {
				// Most lie near the one before, on either side.
				at = (at + random.Uint64N(4*maxGap) + (pages-1)*pageSize - 2*maxGap) % ((pages - 1) * pageSize)
				pieces[i] = golang.Piece{Address: base + at, Size: random.Uint64N(600) &^ 15}
			}
			g.gather(pieces)
			for _, p := range pieces {
				var want []byte
				if at := p.Address - base; p.Size > 0 && !slices.Contains(holes, at/pageSize) && !slices.Contains(holes, (at+p.Size-1)/pageSize) {
					want = area[at:][:p.Size]
				}
				if !bytes.Equal(p.Data, want) {
					t.Fatalf("%s: %d bytes at %#x are %x, want %x", name, p.Size, p.Address-base, p.Data, want)
				}
			}
		}
	}
}
