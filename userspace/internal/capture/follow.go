package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/launch"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Crash is a process that is about to die of a signal, with all its threads paused.
type Crash struct {
	PID     int
	Signal  Signal
	Threads []Thread
}

// Follow starts a command and traces it and its descendants until it ends. It calls started once cmd.Process is set,
// and crashed before a signal kills any of them. The caller then waits for the command, unless Follow failed.
func Follow(cmd *exec.Cmd, started func(), crashed func(Crash)) (err error) {
	asTracer(func() {
		if err = launch.Seized(cmd, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACEFORK|unix.PTRACE_O_TRACEVFORK); err != nil {
			return
		}
		started()
		f := follower{command: cmd.Process.Pid, crashed: crashed, dying: map[int]bool{}, handled: map[int]fault{}}
		if err = f.run(); err != nil {
			err = fmt.Errorf("trace %s: %w", cmd.Path, errors.Join(err, cmd.Process.Kill()))
		}
	})
	if err != nil && cmd.Process != nil {
		_ = cmd.Wait()
	}
	return err
}

type follower struct {
	command int
	crashed func(Crash)
	// dying holds the threads of crashed processes. They stay paused, lest one exit before the signal takes effect.
	dying map[int]bool
	// handled holds each thread's last fault that had a handler.
	handled map[int]fault
}

type fault struct {
	signal Signal
	pc, sp uint64
}

func (f *follower) run() error {
	const childExited, childDumped = 1, 3 // the range of si_code that means an end
	for {
		// Only look at first, since the command's end is for its exec.Cmd to collect.
		var info unix.Siginfo
		err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT|ownTracees, nil)
		if err == unix.EINTR {
			continue
		} else if err != nil {
			return err
		}
		tid := int(binary.LittleEndian.Uint32((*[siginfoSize]byte)(unsafe.Pointer(&info))[siginfoUnion:]))
		if info.Code < childExited || info.Code > childDumped {
			f.resume(tid)
			continue
		}
		if tid == f.command {
			return nil
		}
		_, _ = unix.Wait4(tid, nil, ownTracees|unix.WNOHANG, nil)
		delete(f.dying, tid)
		delete(f.handled, tid)
	}
}

// resume lets a stopped thread do what it would have done untraced.
func (f *follower) resume(tid int) {
	var raw [siginfoSize]byte
	if f.dying[tid] || !peek(unix.PTRACE_GETSIGINFO, tid, 0, unsafe.Pointer(&raw)) {
		var info unix.Siginfo
		_ = unix.Waitid(unix.P_PID, tid, &info, unix.WSTOPPED|unix.WNOHANG|ownTracees, nil)
		return
	}
	signal := parseSiginfo(raw[:], tid)
	switch event := signal.Code >> 8; {
	case event == unix.PTRACE_EVENT_STOP && signal.Number != unix.SIGTRAP:
		_ = ptrace(unix.PTRACE_LISTEN, tid, 0) // stopped by job control
	case event > 0:
		_ = ptrace(unix.PTRACE_CONT, tid, 0)
	case f.report(signal):
		// While it is traced, a PID namespace's first process survives even its own faults.
		_ = ptrace(unix.PTRACE_DETACH, tid, uintptr(signal.Number))
	default:
		_ = ptrace(unix.PTRACE_CONT, tid, uintptr(signal.Number))
	}
}

// report reports a signal that will kill its process, and says whether it did.
func (f *follower) report(signal Signal) bool {
	if !isCrash(signal.Number) {
		return false
	}
	pid, fatal := willKill(signal)
	signal = f.firstCause(signal, fatal)
	if !fatal {
		return false
	}
	var threads []Thread
	for seen, known := map[int]bool{}, -1; len(seen) > known; {
		known = len(seen)
		ids, _ := proc.Threads(pid)
		threads = append(threads, stop(unseenThreads(pid, ids, seen), func(int) {})...)
	}
	if _, fatal = willKill(signal); !fatal { // another thread has just set a handler, or ended the process
		return false
	}
	for i := range threads {
		threads[i].State = 0 // it shows our tracing more than the program
		if threads[i].ID != signal.Thread {
			f.dying[threads[i].ID] = true
		}
	}
	slices.SortFunc(threads, leaderFirst(pid))
	f.crashed(Crash{PID: pid, Signal: signal, Threads: threads})
	return true
}

// firstCause gives back the fault behind a bare SIGSEGV that the kernel sends when no stack is left for a handler.
func (f *follower) firstCause(signal Signal, fatal bool) Signal {
	thread := Thread{ID: signal.Thread}
	if !signal.repeats() || !thread.readRegisters() {
		return signal
	}
	pc, _ := thread.Registers.Get(stack.RIP)
	sp, _ := thread.Registers.Get(stack.RSP)
	if last := f.handled[thread.ID]; !fatal {
		f.handled[thread.ID] = fault{signal, pc, sp}
	} else if signal.Code == codeKernel && last.signal.Number == signal.Number && last.pc == pc && last.sp == sp {
		return last.signal
	}
	return signal
}

// isCrash is false for signals that are harmless by default, and for the everyday ends of a pipeline and of Ctrl-C.
func isCrash(number unix.Signal) bool {
	switch number {
	case unix.SIGCHLD, unix.SIGCONT, unix.SIGURG, unix.SIGWINCH, unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU,
		unix.SIGPIPE, unix.SIGINT:
		return false
	}
	return true
}

// willKill relies on the kernel having already reset the action of a fault that was blocked or ignored.
func willKill(signal Signal) (pid int, fatal bool) {
	status, err := proc.ReadStatus(signal.Thread)
	byDefault := (status.Caught|status.Ignored)>>(signal.Number-1)&1 == 0
	return status.PID, err == nil && !hasExited(status.State) && byDefault && (status.InnerPID != 1 || signal.repeats())
}
