package unwind_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/arch/x86/x86asm"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// TestEveryInstruction single-steps a program, keeps a stack of its own from the calls, returns and signals that it
// sees, and requires each walk to find just those callers.
func TestEveryInstruction(t *testing.T) {
	for name, build := range map[string][]string{
		"gcc":         {"gcc", "-O2", "-falign-functions=1", "-Wl,-z,lazy"},
		"gcc -O0":     {"gcc", "-O0", "-static"},
		"clang":       {"clang-16", "-O2", "-fuse-ld=lld"},
		"no CFI":      {"gcc", "-O2", "-fno-asynchronous-unwind-tables"},
		"musl":        {"musl-gcc", "-O2"},
		"musl static": {"musl-gcc", "-O2", "-static"},
	} {
		t.Run(name, func(t *testing.T) {
			child := newTracee(t)
			child.start(true, testkit.Build(t, "tour", build[0], append(build[1:], "testdata/tour.c")...))
			child.runToBreakpoint()
			steps, incomplete := 0, 0
			child.stepToBreakpoint(func(backtrace stack.Backtrace, callers []uint64) bool {
				got := addresses(backtrace)
				if steps++; backtrace.Incomplete != "" {
					incomplete++
					t.Logf("%s: %s", backtrace.Incomplete, child.places(got))
					callers = callers[:min(len(callers), len(got)-1)]
				}
				child.checkShortCopy(backtrace, steps)
				if !slices.Equal(got[1:], callers) {
					t.Errorf("got %s, want the callers %s", child.places(got), child.places(callers))
				}
				return false
			})
			t.Logf("%d steps, %d incomplete", steps, incomplete)
			if steps < 500 || incomplete > steps/100 {
				t.Errorf("%d of %d walks are incomplete", incomplete, steps)
			}
		})
	}
}

func (c *tracee) runToBreakpoint() {
	for signal := unix.Signal(0); signal != unix.SIGTRAP; signal = c.wait(c.pid()).StopSignal() {
		c.check(unix.PtraceCont(c.pid(), int(signal)))
	}
}

// finishCall runs a function that has just been entered, by having it return to a breakpoint. A new breakpoint at its
// caller could be hit by other threads.
func (c *tracee) finishCall(top stack.Frame, breakpoint uint64) {
	returnAddress := c.word(top.SP)
	_, err := unix.PtracePokeData(c.pid(), uintptr(top.SP), binary.LittleEndian.AppendUint64(nil, breakpoint))
	c.check(err)
	c.runToBreakpoint()
	var r unix.PtraceRegs
	c.check(unix.PtraceGetRegs(c.pid(), &r))
	r.Rip = returnAddress
	c.check(unix.PtraceSetRegs(c.pid(), &r))
}

func (c *tracee) word(address uint64) uint64 {
	var data [8]byte
	c.check(c.Read(address, data[:]))
	return binary.LittleEndian.Uint64(data[:])
}

func (c *tracee) instruction(pc uint64) x86asm.Inst {
	var code [15]byte
	_ = c.Read(pc, code[:]) // the mapping may end sooner
	instruction, _ := x86asm.Decode(code[:], 64)
	return instruction
}

// stepToBreakpoint visits each instruction with its backtrace, and the callers that the run so far implies.
// A visit to a function's first instruction can ask to skip the function.
func (c *tracee) stepToBreakpoint(visit func(backtrace stack.Backtrace, callers []uint64) (skip bool)) {
	start := addresses(c.backtrace(c.pid()))
	breakpoint, callers := start[0]-1, start[1:]
	const mostSteps = 200_000
	pending := unix.Signal(0)
	for range mostSteps {
		backtrace := c.backtrace(c.pid())
		top := backtrace.Frames[0]
		skip := visit(backtrace, callers)
		c.checkOrigins(backtrace)
		instruction := c.instruction(top.PC)
		if instruction.Op == x86asm.INT {
			return
		}
		// The clock never holds still for as long as it takes to step through reading it.
		if pending == 0 && (skip || proc.Find(c.mappings, top.PC).IsVDSO()) {
			c.finishCall(top, breakpoint)
			callers = callers[1:]
			continue
		}
		_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SINGLESTEP, uintptr(c.pid()), 0, uintptr(pending), 0, 0)
		signal := c.wait(c.pid()).StopSignal()
		rax, _ := top.Registers.Get(stack.RAX)
		switch {
		case signal == unix.SIGUSR1 || signal == unix.SIGUSR2 || signal == unix.SIGSEGV:
			pending = signal
		case signal != unix.SIGTRAP:
		case pending != 0:
			handler := c.backtrace(c.pid()).Frames[0]
			callers, pending = append([]uint64{c.word(handler.SP), top.PC}, callers...), 0
		case instruction.Op == x86asm.CALL:
			callers = append([]uint64{top.PC + uint64(instruction.Len)}, callers...)
		case instruction.Op == x86asm.RET, instruction.Op == x86asm.SYSCALL && rax == unix.SYS_RT_SIGRETURN:
			callers = callers[min(1, len(callers)):]
		}
	}
	c.t.Fatal("the program makes no headway")
}

// checkOrigins requires each value to be where its frame says that it was found.
func (c *tracee) checkOrigins(backtrace stack.Backtrace) {
	at := func(origin stack.Origin, computed uint64) uint64 {
		if origin.InRegister {
			computed, _ = backtrace.Frames[0].Registers.Get(origin.Register)
		} else if origin.Address != 0 {
			computed = c.word(origin.Address)
		}
		return computed
	}
	for _, f := range backtrace.Frames {
		if at(f.PCFrom, 0) != f.PC || at(f.SPFrom, f.SP) != f.SP || at(f.FPFrom, f.FP) != f.FP {
			c.t.Fatalf("wrong origin in %+v", f)
		}
	}
}

// shortCopy shows the code and only some bytes of the stack, as a perf sample does.
type shortCopy struct {
	*tracee
	start, size uint64
}

func (s shortCopy) Read(address uint64, into []byte) error {
	if proc.Find(s.mappings, address) == nil && (address < s.start || address+uint64(len(into)) > s.start+s.size) {
		return unwind.ErrNotCopied
	}
	return s.tracee.Read(address, into)
}

// checkShortCopy requires the end of a copy to end the walk, and never to send it another way.
func (c *tracee) checkShortCopy(whole stack.Backtrace, step int) {
	top := whole.Frames[0]
	short := unwind.Walk(top.Registers, shortCopy{c, top.SP, uint64(step * 56 % 1024)}, unwind.Options{Cache: &c.cache})
	got, want := addresses(short), addresses(whole)
	if short.Incomplete != "" {
		want = want[:min(len(got), len(want))]
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("a short copy gives %s %s, want %s", c.places(got), short.Incomplete, c.places(want))
	}
}
