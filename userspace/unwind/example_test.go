package unwind_test

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// stopped is the address space of a traced process.
type stopped struct {
	pid  int
	code []unwind.Mapping
}

func (s *stopped) Read(address uint64, into []byte) error {
	_, err := syscall.PtracePeekData(s.pid, uintptr(address), into)
	return err
}

func (s *stopped) Code(address uint64) (unwind.Mapping, bool) {
	for _, m := range s.code {
		if m.Start <= address && address < m.End {
			return m, true
		}
	}
	return unwind.Mapping{}, false
}

// This walks a child's stack as it exits: from _exit, through the C library, to _start.
func ExampleWalk() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.Command("true")
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	check(cmd.Start())
	child := &stopped{pid: cmd.Process.Pid}
	_, _ = syscall.Wait4(child.pid, nil, 0, nil)
	check(syscall.PtraceSetOptions(child.pid, syscall.PTRACE_O_TRACEEXIT))
	check(syscall.PtraceCont(child.pid, 0))
	_, _ = syscall.Wait4(child.pid, nil, 0, nil)

	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", child.pid))
	check(err)
	for line := range strings.Lines(string(maps)) {
		var m unwind.Mapping
		var device, inode, path string
		if _, err := fmt.Sscanf(line, "%x-%x r-xp %x %s %s /%s", &m.Start, &m.End, &m.Offset, &device, &inode, &path); err == nil {
			image, err := os.ReadFile("/" + path)
			check(err)
			m.Tables, err = unwindtables.Open(bytes.NewReader(image), int64(len(image)))
			check(err)
			child.code = append(child.code, m)
		}
	}

	var raw syscall.PtraceRegs
	check(syscall.PtraceGetRegs(child.pid, &raw))
	var registers stack.Registers
	registers.Set(stack.RIP, raw.Rip)
	registers.Set(stack.RSP, raw.Rsp)
	registers.Set(stack.RBP, raw.Rbp)

	backtrace := unwind.Walk(registers, child, unwind.Options{})
	fmt.Println("has callers:", len(backtrace.Frames) > 2)
	fmt.Println("complete:", backtrace.Incomplete == "")
	check(syscall.PtraceDetach(child.pid))
	check(cmd.Wait())
	// Output:
	// has callers: true
	// complete: true
}
