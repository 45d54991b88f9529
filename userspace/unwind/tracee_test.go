package unwind_test

import (
	"bytes"
	"io"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// tracee is a child of the test, and its address space.
type tracee struct {
	t        testing.TB
	cmd      *exec.Cmd
	mappings []proc.Mapping
	tables   map[string]*unwindtables.File
	names    map[string]*symbolize.File
	pages    map[uint64][]byte
	cache    unwind.Cache
}

func newTracee(t testing.TB) *tracee {
	// A tracer is a thread, not a process.
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	return &tracee{t: t, tables: map[string]*unwindtables.File{}, names: map[string]*symbolize.File{}, pages: map[uint64][]byte{}}
}

func (c *tracee) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// start runs a program. A traced one is stopped at its first instruction.
func (c *tracee) start(traced bool, command ...string) {
	cmd := exec.Command(testkit.Need(c.t, command[0]), command[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: traced, Pdeathsig: syscall.SIGKILL}
	c.check(cmd.Start())
	c.cmd, c.mappings = cmd, nil
	c.t.Cleanup(func() {
		if cmd.Process.Kill() == nil {
			_ = cmd.Wait()
		}
	})
	if traced {
		c.wait(c.pid())
	}
}

func (c *tracee) pid() int { return c.cmd.Process.Pid }

func (c *tracee) wait(tid int) (status unix.WaitStatus) {
	_, err := unix.Wait4(tid, &status, unix.WALL|unix.WUNTRACED, nil)
	for err == unix.EINTR {
		_, err = unix.Wait4(tid, &status, unix.WALL|unix.WUNTRACED, nil)
	}
	c.check(err)
	return status
}

func (c *tracee) registers(tid int) stack.Registers {
	var r unix.PtraceRegs
	c.check(unix.PtraceGetRegs(tid, &r))
	registers := stack.Registers{FSBase: r.Fs_base}
	for i, value := range []uint64{
		r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip,
	} {
		registers.Set(stack.Register(i), value)
	}
	return registers
}

// backtrace walks a thread that is stopped and traced.
func (c *tracee) backtrace(tid int) stack.Backtrace {
	clear(c.pages)
	return unwind.Walk(c.registers(tid), c, unwind.Options{Cache: &c.cache})
}

func (c *tracee) Read(address uint64, into []byte) error {
	const pageSize = 4096
	for len(into) > 0 {
		start := address &^ (pageSize - 1)
		if c.pages[start] == nil {
			page := make([]byte, pageSize)
			if _, err := proc.Memory(c.pid()).ReadAt(page, int64(start)); err != nil {
				return err
			}
			c.pages[start] = page
		}
		n := copy(into, c.pages[start][address-start:])
		address, into = address+uint64(n), into[n:]
	}
	return nil
}

func (c *tracee) Code(address uint64) (unwind.Mapping, bool) {
	m := proc.Find(c.mappings, address)
	if m == nil {
		var err error
		c.mappings, err = proc.ExecutableMaps(c.pid())
		c.check(err)
		if m = proc.Find(c.mappings, address); m == nil {
			return unwind.Mapping{}, false
		}
	}
	if c.tables[m.Path] == nil && (m.IsFile() || m.IsVDSO()) {
		var err error
		c.tables[m.Path], err = unwindtables.Open(c.open(m))
		c.check(err)
	}
	return unwind.Mapping{Start: m.Start, End: m.End, Offset: m.Offset, Tables: c.tables[m.Path]}, true
}

func (c *tracee) open(m *proc.Mapping) (io.ReaderAt, int64) {
	if m.IsVDSO() {
		image, err := proc.VDSO()
		c.check(err)
		return bytes.NewReader(image), int64(len(image))
	}
	file, err := proc.OpenRegular(m.Path)
	c.check(err)
	c.t.Cleanup(func() { _ = file.Close() })
	info, err := file.Stat()
	c.check(err)
	return file, info.Size()
}

func addresses(backtrace stack.Backtrace) (pcs []uint64) {
	for _, frame := range backtrace.Frames {
		pcs = append(pcs, frame.PC)
	}
	return pcs
}
