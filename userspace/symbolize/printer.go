package symbolize

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// printedSize holds the longest symbol (512), its offset and size, and a module's name.
const printedSize = 640

// symbolPrinter has the kernel format an address with "%pS". Reading /proc/kallsyms makes the kernel format every
// symbol that it has, and shows no addresses under kernel.kptr_restrict=2.
type symbolPrinter struct {
	program *ebpf.Program
	result  *ebpf.Map
}

func newSymbolPrinter() (_ *symbolPrinter, err error) {
	// bpf_snprintf takes its format only from a frozen map.
	format, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1, Flags: unix.BPF_F_RDONLY_PROG,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: []byte("%pS\x00")}}})
	if err != nil {
		return nil, fmt.Errorf("create the format: %w", err)
	}
	defer func() { _ = format.Close() }()
	if err := format.Freeze(); err != nil {
		return nil, fmt.Errorf("freeze the format: %w", err)
	}
	result, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: printedSize, MaxEntries: 1})
	if err != nil {
		return nil, fmt.Errorf("create the result: %w", err)
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "name_address", Type: ebpf.RawTracepoint, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			asm.LoadMem(asm.R0, asm.R1, 0, asm.DWord),
			asm.StoreMem(asm.RFP, -8, asm.R0, asm.DWord),
			asm.LoadMapValue(asm.R1, result.FD(), 0),
			asm.Mov.Imm(asm.R2, printedSize),
			asm.LoadMapValue(asm.R3, format.FD(), 0),
			asm.Mov.Reg(asm.R4, asm.RFP),
			asm.Add.Imm(asm.R4, -8),
			asm.Mov.Imm(asm.R5, 8),
			asm.FnSnprintf.Call(),
			asm.Return(),
		}})
	if err != nil {
		_ = result.Close()
		return nil, fmt.Errorf("load the symbol printer: %w", err)
	}
	return &symbolPrinter{program, result}, nil
}

func (p *symbolPrinter) lookup(address uint64) (symbol, string, bool) {
	var printed [printedSize]byte
	length, err := p.program.Run(&ebpf.RunOptions{Context: address})
	if err != nil || int32(length) <= 0 || p.result.Lookup(uint32(0), printed[:]) != nil {
		return symbol{}, "", false
	}
	return parsePrinted(printed[:], address)
}

func (p *symbolPrinter) close() {
	_ = p.program.Close()
	_ = p.result.Close()
}
