package bpf

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
)

// hungPage returns the address of a page whose faults nobody serves until the test ends.
func hungPage(t *testing.T) uint64 {
	const version, handshake, register, missing = 0xaa, 0xc018aa3f, 0xc020aa00, 1 // of linux/userfaultfd.h
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	faults, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC, 0, 0)
	if errno != 0 {
		testkit.Skip(t, "userfaultfd: %v", errno)
	}
	t.Cleanup(func() { _, _ = unix.Close(int(faults)), unix.Munmap(page) })
	control := func(request uintptr, words [4]uint64) {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, faults, request, uintptr(unsafe.Pointer(&words))); errno != 0 {
			t.Fatal(errno)
		}
	}
	address := uint64(uintptr(unsafe.Pointer(&page[0])))
	control(handshake, [4]uint64{version})
	control(register, [4]uint64{address, uint64(len(page)), missing})
	return address
}

func TestLabelOnAHungPageIsGivenUp(t *testing.T) {
	testkit.NeedRoot(t)
	t.Parallel()
	var d contextDecoder
	valueAt := func(address uint64) string {
		texts := []bpfLabelText{{Size: 1, Bytes: [63]byte{'k'}}, {Size: labelUnread | 4}}
		binary.LittleEndian.PutUint64(texts[1].Bytes[labelAddressAt:], address)
		return d.decode(os.Getpid(), texts)["k"]
	}
	if got := valueAt(uint64(uintptr(unsafe.Pointer(unsafe.StringData("acme"))))); got != "acme" {
		t.Errorf("a constant is read as %q", got)
	}
	hung := hungPage(t)
	if first, second := valueAt(hung), valueAt(hung); first != unreadLabel || second != unreadLabel || !slices.Equal(d.stuck, []int{os.Getpid()}) {
		t.Errorf("got %q and %q, having waited for %v", first, second, d.stuck)
	}
}
