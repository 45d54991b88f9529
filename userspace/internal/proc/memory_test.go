package proc

import (
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"slices"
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
