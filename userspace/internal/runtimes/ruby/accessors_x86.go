package ruby

import (
	"debug/elf"
	"math"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/x86"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// accessorBytes bounds what is read of a function.
const accessorBytes = 512

// accessor is what a small function refers to, in the order of its instructions.
type accessor struct {
	// fields are displacements from a register, and variables are addresses.
	fields, variables, constants []uint64
	// tailCall is the last function that it jumps to.
	tailCall uint64
}

func readAccessor(file *elffile.File, start, size uint64) (a accessor) {
	code := file.Loaded(start, min(size, accessorBytes))
	for at := 0; at < len(code); {
		instruction, ok := x86.Decode(code[at:])
		if !ok {
			break
		}
		if at += instruction.Len; instruction.Op == x86asm.NOP || instruction.Op == x86asm.CALL {
			continue
		}
		for _, argument := range instruction.Args {
			switch operand := argument.(type) {
			case x86asm.Mem:
				if operand.Base == x86asm.RIP {
					a.variables = append(a.variables, start+uint64(at)+uint64(int32(operand.Disp)))
				} else if operand.Base != 0 && operand.Base != x86asm.RSP && operand.Index == 0 && operand.Disp > 0 {
					a.fields = append(a.fields, uint64(operand.Disp))
				}
			case x86asm.Imm:
				a.constants = append(a.constants, uint64(operand))
			case x86asm.Rel:
				if target := start + uint64(at) + uint64(operand); instruction.Op == x86asm.JMP && target-start >= size {
					a.tailCall = target
				}
			}
		}
	}
	return a
}

// study holds the layout against the functions that Ruby exports, and takes from them what differs between builds.
// It returns what is wrong, if anything is.
func (b *build) study(file *runtimes.File) string {
	const strange = "this build's layout is not that of a release"
	exports := file.ELF.Exports()
	exported := func(name string) accessor {
		symbol, _ := exports.Find(name)
		return readAccessor(file.ELF, symbol.Value, symbol.Size)
	}
	context := exported("rb_block_given_p")
	if len(context.variables) == 0 || !slices.Contains(file.ELF.DynamicStrings(elf.DT_NEEDED), "libc.so.6") {
		return "only a shared libruby on glibc is read"
	}
	b.Context = runtimes.ThreadLocal{Slot: uint32(context.variables[0]), Access: runtimes.ByModule}
	loop, found := exports.Find("rb_vm_exec")
	if !found {
		loop.Value = exported("rb_iseq_eval").tailCall
	}
	if !slices.Contains(context.fields, contextFrame) || !b.checkLayout(exported) || !b.findSymbols(file.ELF, exported("rb_id2str")) ||
		!b.findLoop(file, loop) {
		return strange
	}
	b.findCollector(exports, exported("rb_during_gc"), exported("rb_gc_count"))
	return ""
}

func (b *build) checkLayout(exported func(string) accessor) bool {
	reads := func(function string, fields ...uint64) bool {
		a := exported(function)
		return !slices.ContainsFunc(fields, func(field uint64) bool { return !slices.Contains(a.fields, field) })
	}
	if !reads("rb_iseq_path", sequenceBody, bodyPath, arrayPointer) || !reads("rb_iseq_label", sequenceBody, bodyLabel) ||
		!reads("rb_iseq_first_lineno", sequenceBody, bodyFirstLine) {
		return false
	}
	if name := exported("rb_mod_name"); b.Minor == 301 && len(name.variables) > 0 {
		b.ClassPathID = uint32(name.variables[0])
		return reads("rb_mod_name", classExtension, extensionVariables)
	}
	// Ruby 4.0 first finds the extension, which lies within the class.
	return b.Minor == 302 || reads("rb_class_attached_object", uint64(b.Attached)) &&
		(reads("rb_mod_name", uint64(b.ClassPath)) || reads("rb_mod_name", classExtension, uint64(b.ClassPath)-classExtension))
}

// findSymbols follows rb_id2str to the function that reads the count of IDs, and the array two words after it.
func (b *build) findSymbols(file *elffile.File, idToText accessor) bool {
	const lookupBytes = 256
	variables := readAccessor(file, idToText.tailCall, lookupBytes).variables
	count := slices.IndexFunc(variables, func(address uint64) bool { return slices.Contains(variables, address+16) })
	if count < 0 || len(idToText.constants) != 2 {
		return false
	}
	b.Symbols, b.LastOperator = uint32(variables[count]+16), uint16(slices.Max(idToText.constants))
	return true
}

func (b *build) findLoop(file *runtimes.File, loop elf.Sym64) bool {
	start, loaded := file.ELF.OffsetOf(loop.Value)
	if !loaded || loop.Value == 0 {
		return false
	}
	if b.loopStart, b.loopEnd = start, start+loop.Size; loop.Size == 0 {
		tables, err := file.Tables()
		if err != nil {
			return false
		}
		b.loopStart, b.loopEnd, _ = tables.FunctionAt(start)
	}
	for _, segment := range file.ELF.Progs {
		if end := segment.Vaddr + segment.Memsz; segment.Type == elf.PT_LOAD && loop.Value-segment.Vaddr < segment.Memsz && end <= math.MaxUint32 {
			b.TextStart, b.TextEnd = uint32(segment.Vaddr), uint32(end)
		}
	}
	return b.loopStart == start && b.TextEnd != 0
}

// findCollector finds nothing in a build whose collector is a module. The kernel then keeps no memos between samples.
func (b *build) findCollector(exports *elffile.Exports, during, count accessor) {
	// The flag for a collection in progress is the sixth bit of the word that begins with the phase.
	if len(during.variables) != 1 || len(during.fields) != 2 || !slices.Equal(during.constants, []uint64{5, 1}) || len(count.fields) == 0 {
		return
	}
	b.VM = uint32(during.variables[0])
	if vm, found := exports.Find("ruby_current_vm_ptr"); found {
		b.VM = uint32(vm.Value)
	}
	b.Objspace, b.GCFlags, b.GCCount = uint16(during.fields[0]), uint16(during.fields[1]), uint16(count.fields[len(count.fields)-1])
}
