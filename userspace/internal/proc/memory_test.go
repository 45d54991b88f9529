package proc

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&data[0]))) }

func TestMemoryIsReadUpToAGuardPage(t *testing.T) {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require(t, err)
	defer func() { _ = unix.Munmap(pages) }()
	copy(pages[size-4:], "lastnext")
	require(t, unix.Mprotect(pages[size:], unix.PROT_NONE))
	guard, got := addressOf(pages[size:]), make([]byte, 8)
	if n, err := Memory(os.Getpid()).ReadAt(got, int64(guard-4)); string(got[:n]) != "last" || !errors.Is(err, unix.EFAULT) {
		t.Errorf("got %q, %v", got[:n], err)
	}
	mappings, err := Maps(os.Getpid())
	require(t, err)
	if before, m := Find(mappings, guard-1), Find(mappings, guard); before.End != guard || !before.Writable || m.Start != guard || m.Readable || Find(mappings, 0) != nil {
		t.Errorf("around %#x lie %+v and %+v", guard, before, m)
	}
}

func TestVDSOIsALibrary(t *testing.T) {
	image, err := VDSO()
	require(t, err)
	file, err := elf.NewFile(bytes.NewReader(image))
	require(t, err)
	if symbols, err := file.DynamicSymbols(); !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "__vdso_clock_gettime" }) {
		t.Errorf("its symbols are %v, %v", symbols, err)
	}
}

// FuzzMaps requires what Find relies on, and that mappings come back from the kernel's format as they went in.
func FuzzMaps(f *testing.F) {
	f.Add("1000-3000 r-xp 00002000 fe:01 77   /a b\\012c (deleted)\n2000-4000 rw-p 00000000 00:00 0 \n5000-6000 ---p 0 0:0 0 [vdso]\n")
	f.Fuzz(func(t *testing.T, text string) {
		mappings, _ := parseMaps(strings.NewReader(text), false)
		var again strings.Builder
		for i, m := range mappings {
			if m.Start >= m.End || Find(mappings, m.Start) != &mappings[i] || Find(mappings, m.End-1) != &mappings[i] {
				t.Fatalf("mapping %d of %+v is not found", i, mappings)
			}
			fmt.Fprintf(&again, "%x-%x r--p %08x 00:00 %d \n", m.Start, m.End, m.Offset, m.Inode)
		}
		back, err := parseMaps(strings.NewReader(again.String()), false)
		if !slices.EqualFunc(mappings, back, func(a, b Mapping) bool {
			return a.Start == b.Start && a.End == b.End && a.Offset == b.Offset && a.Inode == b.Inode
		}) {
			t.Errorf("%+v came back as %+v, %v", mappings, back, err)
		}
	})
}
