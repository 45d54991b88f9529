package unwindtables

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/internal/testkit"
)

type registerFile [rip + 1]uint64

// tracee is a static program at its stated addresses, run one instruction at a time.
type tracee struct {
	pid       int
	registers registerFile
}

func (p *tracee) step(t *testing.T) (running bool) {
	var status syscall.WaitStatus
	if err := syscall.PtraceSingleStep(p.pid); err != nil {
		t.Fatal(err)
	}
	if _, err := syscall.Wait4(p.pid, &status, 0, nil); err != nil || !status.Stopped() {
		return false
	}
	var r syscall.PtraceRegs
	if err := syscall.PtraceGetRegs(p.pid, &r); err != nil {
		t.Fatal(err)
	}
	p.registers = registerFile{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip}
	return true
}

func (p *tracee) memory(address uint64, into []byte) error {
	_, err := syscall.PtracePeekData(p.pid, uintptr(address), into)
	return err
}

func (p *tracee) evaluate(recipe Recipe, register uint8, cfa uint64) uint64 {
	var value uint64
	switch recipe.Kind {
	case Unchanged:
		return p.registers[register]
	case RegisterPlus:
		return p.registers[recipe.Register] + uint64(recipe.Offset)
	case AtCFA:
		value = cfa + uint64(recipe.Offset)
	case AtExpression, ExpressionValue:
		context := dwarfexpr.Context{Memory: p.memory, Register: func(n uint64) (uint64, error) { return p.registers[n], nil }}
		if value, _ = dwarfexpr.Value([]byte(recipe.Expression), &context, cfa); recipe.Kind == ExpressionValue {
			return value
		}
	}
	var word [8]byte
	if p.memory(value, word[:]) != nil {
		return 0
	}
	return binary.LittleEndian.Uint64(word[:])
}

// leadsTo reports whether a row gives the registers that the caller really had.
func (p *tracee) leadsTo(row Row, caller registerFile) bool {
	cfa := p.evaluate(row.CFA, rsp, 0)
	for _, register := range append(calleeSaved[:], rip) {
		if p.evaluate(row.Registers[register], register, cfa) != caller[register] {
			return false
		}
	}
	return cfa == caller[rsp]
}

// stepThrough derives a row at each distinct instruction and call that a program runs, and holds it against the
// registers that were seen when the function was called.
func stepThrough(t *testing.T, path string) (right int, wrong, missing []string) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	pid, err := syscall.ForkExec(path, []string{path}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Ptrace: true, Pdeathsig: syscall.SIGKILL}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := syscall.Wait4(pid, nil, 0, nil); err != nil {
		t.Fatal(err)
	}
	f, p := withoutCFI(t, path), tracee{pid: pid}
	var callers []registerFile
	check := func(site uint64, exact bool) {
		switch row, err := f.Derive(site, exact); {
		case err != nil:
			missing = append(missing, fmt.Sprintf("%#x", site))
		case p.leadsTo(row, callers[len(callers)-1]):
			right++
		default:
			wrong = append(wrong, fmt.Sprintf("%#x: %v\n", site, row.Rule()))
		}
	}
	seen := map[uint64]instruction{}
	for p.step(t) {
		for len(callers) > 0 && p.registers[rsp] >= callers[len(callers)-1][rsp] {
			callers = callers[:len(callers)-1]
		}
		offset, _ := f.elf.OffsetOf(p.registers[rip])
		i, known := seen[offset]
		if c, isCode := f.codeAt(offset); !known && isCode {
			i, _ = c.decode(offset)
			if seen[offset] = i; len(callers) > 0 {
				if check(offset, true); i.Op == x86asm.CALL {
					check(i.end()-1, false)
				}
			}
		}
		if i.Op == x86asm.CALL {
			callers = append(callers, p.registers)
			callers[len(callers)-1][rip] += uint64(i.Len)
		}
	}
	return right, wrong, missing
}

func TestDerivedRowsAgreeWithExecution(t *testing.T) {
	program := testkit.Build(t, "program", "musl-gcc", "-O2", "-fstack-clash-protection", "-fstack-protector-strong",
		"-fno-pie", "-no-pie", "-static", "-s", "testdata/library_calls.c")
	right, wrong, missing := stepThrough(t, program)
	t.Logf("%d right; wrong: %v; not derived: %v", right, wrong, missing)
	if total := right + len(wrong) + len(missing); right < 3000 || right*1000 < total*995 || len(wrong)*1000 > total {
		t.Error("want 99.5% right and at most 0.1% wrong")
	}
}
