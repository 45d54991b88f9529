package trigger

import (
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"
)

// longestLoadWait bounds the time for which a process that loads a file waits for its semaphore. The wait is busy,
// since a process that was stopped would stay so if we died.
const longestLoadWait = 20 * time.Millisecond

// loadWatcher loads the program for a file's first instruction. If the semaphore at a distance from that is down,
// it sends the process's id, or zero if that is in another PID namespace, and waits for the semaphore to go up.
func loadWatcher(ring *ebpf.Map, distance int64) (*ebpf.Program, error) {
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &namespace); err != nil {
		return nil, err
	}
	const (
		ripInContext, mostTurns, minorBits = 16 * 8, 1 << 23, 20
		// Places on the stack. The thread's id is followed by its process's.
		value, ids, deadline, address = -8, -16, -24, -32
	)
	integer, pointer := &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}, &btf.Pointer{Target: &btf.Void{}}
	function := func(first asm.Instruction, name string, linkage btf.FuncLinkage, parameters ...btf.FuncParam) asm.Instruction {
		declared := &btf.Func{Name: name, Linkage: linkage, Type: &btf.FuncProto{Return: integer, Params: parameters}}
		return btf.WithFuncMetadata(first.WithSymbol(name), declared)
	}
	// This leaves in R0 the semaphore whose address is in R3, or zero if its page is not there yet.
	read := asm.Instructions{
		asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, value), asm.Mov.Imm(asm.R2, 2), asm.FnProbeReadUser.Call(),
		asm.LoadMem(asm.R0, asm.RFP, value, asm.Half),
	}
	code := asm.Instructions{
		function(asm.LoadMem(asm.R6, asm.R1, ripInContext, asm.DWord), "on_load", btf.GlobalFunc, btf.FuncParam{Name: "context", Type: pointer}),
		asm.LoadImm(asm.R3, distance, asm.DWord), asm.Add.Reg(asm.R3, asm.R6), asm.StoreMem(asm.RFP, address, asm.R3, asm.DWord),
	}
	code = append(append(code, read...),
		asm.JNE.Imm(asm.R0, 0, "done"),

		asm.LoadImm(asm.R1, int64(unix.Major(namespace.Dev)<<minorBits|unix.Minor(namespace.Dev)), asm.DWord),
		asm.LoadImm(asm.R2, int64(namespace.Ino), asm.DWord), asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, ids),
		asm.Mov.Imm(asm.R4, 8), asm.FnGetNsCurrentPidTgid.Call(),

		asm.LoadMapPtr(asm.R1, ring.FD()), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, ids+4), asm.Mov.Imm(asm.R3, 4),
		asm.Mov.Imm(asm.R4, unix.BPF_RB_FORCE_WAKEUP), asm.FnRingbufOutput.Call(), asm.JNE.Imm(asm.R0, 0, "done"),

		asm.FnKtimeGetNs.Call(), asm.Add.Imm(asm.R0, int32(longestLoadWait)), asm.StoreMem(asm.RFP, deadline, asm.R0, asm.DWord),
		asm.Mov.Imm(asm.R1, mostTurns),
		asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: asm.R2, Src: asm.PseudoFunc, Constant: -1}.WithReference("is_over"),
		asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, address), asm.Mov.Imm(asm.R4, 0), asm.FnLoop.Call(),
		asm.Mov.Imm(asm.R0, 1).WithSymbol("done"), asm.Return(),

		function(asm.Mov.Reg(asm.R6, asm.R2), "is_over", btf.StaticFunc,
			btf.FuncParam{Name: "turn", Type: integer}, btf.FuncParam{Name: "wait", Type: pointer}),
		asm.FnKtimeGetNs.Call(), asm.LoadMem(asm.R1, asm.R6, deadline-address, asm.DWord), asm.JGT.Reg(asm.R0, asm.R1, "over"),
		asm.LoadMem(asm.R3, asm.R6, 0, asm.DWord),
	)
	code = append(append(code, read...),
		asm.JNE.Imm(asm.R0, 0, "over"), asm.Mov.Imm(asm.R0, 0), asm.Return(),
		asm.Mov.Imm(asm.R0, 1).WithSymbol("over"), asm.Return(),
	)
	return ebpf.NewProgram(&ebpf.ProgramSpec{Name: "on_load", Type: ebpf.Kprobe, License: "Dual MIT/GPL", Instructions: code})
}
