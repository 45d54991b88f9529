package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

func init() { benchmarks["walker"] = benchWalker }

// stackCopy is a stack of a static program, whose one mapping is code.
type stackCopy struct {
	registers stack.Registers
	sp        uint64
	bytes     []byte
	code      unwind.Mapping
}

func (c *stackCopy) Read(address uint64, into []byte) error {
	if at := address - c.sp; at >= uint64(len(c.bytes)) || copy(into, c.bytes[at:]) < len(into) {
		return unwind.ErrNotCopied
	}
	return nil
}

func (c *stackCopy) Code(address uint64) (unwind.Mapping, bool) {
	return c.code, c.code.Start <= address && address < c.code.End
}

// benchWalker sets the Go walker beside GCC's unwinder, which runs inside the program, on the same stack.
func benchWalker(s *session) {
	program := s.build("backtrace", "gcc", "-O2", "-static", "tools/bench/testdata/backtrace.c")
	copied := copyStackAtTrap(program)
	theirs := func() (nanoseconds float64) {
		must(fmt.Sscan(string(must(exec.Command(program, "time").Output())), &nanoseconds))
		return nanoseconds
	}
	const peer = "backtrace(3)"
	s.compare("time per frame, rows cached", "ns", peer, func() float64 { return copied.timePerFrame(20_000, new(unwind.Cache)) }, theirs)
	s.compare("time per frame, every row read anew", "ns", peer, func() float64 { return copied.timePerFrame(1000, nil) }, theirs)
}

func copyStackAtTrap(program string) *stackCopy {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.Command(program)
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	check(cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	pid := cmd.Process.Pid
	must(unix.Wait4(pid, nil, 0, nil))
	check(unix.PtraceCont(pid, 0))
	must(unix.Wait4(pid, nil, 0, nil))
	var registers unix.PtraceRegs
	check(unix.PtraceGetRegs(pid, &registers))
	c := &stackCopy{sp: registers.Rsp, bytes: make([]byte, 64<<10)}
	c.registers.Set(stack.RIP, registers.Rip)
	c.registers.Set(stack.RSP, registers.Rsp)
	c.registers.Set(stack.RBP, registers.Rbp)
	_, _ = unix.PtracePeekData(pid, uintptr(c.sp), c.bytes) // the stack ends sooner

	image := must(os.ReadFile(program))
	text := must(elf.NewFile(bytes.NewReader(image))).Section(".text")
	c.code = unwind.Mapping{Start: text.Addr, End: text.Addr + text.Size, Offset: text.Offset}
	c.code.Tables = must(unwindtables.Open(bytes.NewReader(image), int64(len(image))))
	return c
}

func (c *stackCopy) timePerFrame(walks int, cache *unwind.Cache) float64 {
	var start, end unix.Timespec
	var last stack.Backtrace
	check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &start))
	for range walks {
		last = unwind.Walk(c.registers, c, unwind.Options{Cache: cache, Frames: last.Frames})
	}
	check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &end))
	if last.Incomplete != "" {
		check(fmt.Errorf("the walk ended early: %s", last.Incomplete))
	}
	return float64(end.Nano()-start.Nano()) / float64(walks*len(last.Frames))
}
