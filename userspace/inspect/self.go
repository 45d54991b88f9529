package inspect

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// here returns its caller's registers as they are once it has returned.
func here() (pc, sp, fp uint64)

// Self returns the backtrace of the calling thread, from the caller of Self on. In a callback from C it goes on
// through the C frames to the Go that called them. It reads no variables.
//
//go:noinline
func (in *Inspector) Self() (stack.Backtrace, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	l, err := in.openLive(os.Getpid())
	if err != nil {
		return stack.Backtrace{}, fmt.Errorf("read this process: %w", err)
	}
	defer l.close()
	registers := stack.Registers{FSBase: threadPointer()}
	for {
		pc, sp, fp := here()
		registers.Set(stack.RIP, pc)
		registers.Set(stack.RSP, sp)
		registers.Set(stack.RBP, fp)
		clear(l.pages)
		if err := l.readMappings(); err != nil {
			return stack.Backtrace{}, fmt.Errorf("read this process: %w", err)
		}
		backtrace := unwind.Walk(registers, l.space, unwind.Options{Cache: &in.rows, FromCall: true})
		// Go moves a stack that has to grow, which the walk itself can bring about.
		if _, now, _ := here(); now == sp {
			backtrace.Frames = backtrace.Frames[min(1, len(backtrace.Frames)):]
			l.locate([]*stack.Backtrace{&backtrace})
			return backtrace, nil
		}
	}
}

func threadPointer() (base uint64) {
	const getFS = 0x1003 // ARCH_GET_FS
	_, _, _ = unix.RawSyscall(unix.SYS_ARCH_PRCTL, getFS, uintptr(unsafe.Pointer(&base)), 0)
	return base
}
