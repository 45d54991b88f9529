package bpf

import (
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/source"
)

// KeyProgram must be among a Config's programs for KeyOfFile.
const KeyProgram = "key_of_mapping"

// KeyOfFile returns the key that a walk finds in a process which maps the file. On overlayfs, that is the key of the
// layer that holds the data, of which stat may say nothing.
func (k *Kernel) KeyOfFile(file *os.File) (source.FileKey, error) {
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_NONE, unix.MAP_PRIVATE)
	if err != nil {
		return source.FileKey{}, fmt.Errorf("map %s: %w", file.Name(), err)
	}
	defer func() { _ = unix.Munmap(page) }()
	question := &struct {
		address uint64
		key     source.FileKey
	}{address: uint64(uintptr(unsafe.Pointer(&page[0])))}
	// The program does not wait for the lock of our address space.
	const attempts = 100
	for range attempts {
		request := struct {
			program, result     uint32
			_                   [4]uint64
			size, _             uint32
			context, contextOut unsafe.Pointer
		}{program: uint32(k.Program(KeyProgram).FD()), size: uint32(unsafe.Sizeof(*question)), context: unsafe.Pointer(question)}
		if _, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_TEST_RUN, uintptr(unsafe.Pointer(&request)), unsafe.Sizeof(request)); errno != 0 {
			return source.FileKey{}, fmt.Errorf("run %s: %w", KeyProgram, errno)
		}
		if request.result == 0 {
			return question.key, nil
		}
		time.Sleep(time.Millisecond)
	}
	return source.FileKey{}, fmt.Errorf("run %s: %w", KeyProgram, unix.EBUSY)
}
