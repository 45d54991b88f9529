// Package returnprobe asks the kernel for the return addresses that user return probes have taken off a thread's stack.
// Only BPF can read them. The program is so small that it is assembled here, which spares a dump the loading of the
// collector's.
package returnprobe

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"
)

// maxPending is the kernel's MAX_URETPROBE_DEPTH.
const maxPending = 64

// Return is a return address, and the place on the stack that held it.
type Return struct{ Slot, Address uint64 }

// Reader loads its program when it is first asked, which takes the privileges that recording does. The zero value is
// ready to use.
type Reader struct {
	program *ebpf.Program
	failure error
}

func load() (*ebpf.Program, error) {
	at, err := readOffsets()
	if err != nil {
		return nil, err
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "pending_returns", Type: ebpf.Tracing, AttachType: ebpf.AttachTraceIter, AttachTo: "task",
		Instructions: at.assemble(), License: "Dual MIT/GPL",
	})
	if err != nil {
		return nil, fmt.Errorf("load BPF: %w", err)
	}
	return program, nil
}

// Close unloads the program.
func (r *Reader) Close() {
	if r.program != nil {
		_ = r.program.Close()
	}
}

// Pending returns the replaced addresses of a thread that stands still, the latest first. Some may be of calls that
// longjmp has left.
func (r *Reader) Pending(tid int) ([]Return, error) {
	if r.program == nil && r.failure == nil {
		r.program, r.failure = load()
	}
	if r.failure != nil {
		return nil, r.failure
	}
	// The library cannot yet narrow an iterator to one task. This is union bpf_iter_link_info.
	task := &[4]uint32{uint32(tid)}
	link, err := call(unix.BPF_LINK_CREATE, &struct {
		program, target, attachType, flags uint32
		info                               *[4]uint32
		infoSize, _                        uint32
	}{program: uint32(r.program.FD()), attachType: unix.BPF_TRACE_ITER, info: task, infoSize: uint32(unsafe.Sizeof(*task))})
	if err != nil {
		return nil, err
	}
	defer func() { _ = link.Close() }()
	iterator, err := call(unix.BPF_ITER_CREATE, &[2]uint32{uint32(link.Fd())})
	if err != nil {
		return nil, err
	}
	defer func() { _ = iterator.Close() }()
	data, err := io.ReadAll(iterator)
	if err != nil {
		return nil, err
	}
	returns := make([]Return, len(data)/binary.Size(Return{}))
	_, err = binary.Decode(data, binary.LittleEndian, returns)
	return returns, err
}

// call makes a bpf system call that gives a descriptor.
func call[Attributes any](command uintptr, attributes *Attributes) (*os.File, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	// Pinning puts the attributes, and so what they point to, on the heap, where nothing moves.
	pinner.Pin(attributes)
	descriptor, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
	if errno != 0 {
		return nil, fmt.Errorf("iterate over a task: %w", errno)
	}
	return os.NewFile(descriptor, "bpf"), nil
}

// offsets lead from a task to its list of struct return_instance, and to the fields of one.
type offsets struct{ probed, list, slot, address, next int32 }

func readOffsets() (at offsets, err error) {
	types, err := btf.LoadKernelSpec()
	if err != nil {
		return at, err
	}
	find := func(structure, field string) int32 {
		var found *btf.Struct
		if types.TypeByName(structure, &found) == nil {
			for _, member := range found.Members {
				if member.Name == field {
					return int32(member.Offset.Bytes())
				}
			}
		}
		err = fmt.Errorf("the kernel has no %s.%s", structure, field)
		return 0
	}
	at = offsets{
		find("task_struct", "utask"), find("uprobe_task", "return_instances"),
		find("return_instance", "stack"), find("return_instance", "orig_ret_vaddr"), find("return_instance", "next"),
	}
	return at, err
}

// assemble returns a program that writes a Return for each element of its task's list.
func (at offsets) assemble() asm.Instructions {
	const (
		output, cursor            = asm.R6, asm.R7
		slot, address, link, size = -16, -8, -24, 16
	)
	read := func(field int32, into int32) asm.Instructions {
		return asm.Instructions{
			asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, into), asm.Mov.Imm(asm.R2, 8),
			asm.Mov.Reg(asm.R3, cursor), asm.Add.Imm(asm.R3, field), asm.FnProbeReadKernel.Call(),
		}
	}
	follow := func(field int32) asm.Instructions {
		return append(read(field, link), asm.LoadMem(cursor, asm.RFP, link, asm.DWord), asm.JEq.Imm(cursor, 0, "done"))
	}
	// The context holds a pointer to the iterator, which begins with its output, and then one to the task.
	program := asm.Instructions{
		asm.LoadMem(output, asm.R1, 0, asm.DWord), asm.LoadMem(output, output, 0, asm.DWord),
		asm.LoadMem(cursor, asm.R1, 8, asm.DWord), asm.JEq.Imm(cursor, 0, "done"),
	}
	program = append(append(program, follow(at.probed)...), follow(at.list)...)
	for range maxPending {
		program = append(append(program, read(at.slot, slot)...), read(at.address, address)...)
		program = append(program, asm.Mov.Reg(asm.R1, output), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, slot),
			asm.Mov.Imm(asm.R3, size), asm.FnSeqWrite.Call())
		program = append(program, follow(at.next)...)
	}
	return append(program, asm.Mov.Imm(asm.R0, 0).WithSymbol("done"), asm.Return())
}
