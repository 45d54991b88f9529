package doctor

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/internal/source/bpf"
)

const newerKernel = "use Linux 6.1.36 or later, or a kernel that has these backported"

func checkBTF() (state, remedy string) {
	const path = "/sys/kernel/btf/vmlinux"
	if _, err := os.Stat(path); err != nil {
		return "the kernel's BTF is missing at " + path, "mount /sys, and use a kernel with CONFIG_DEBUG_INFO_BTF, as distributions ship"
	}
	return "BTF at " + path, ""
}

// checkBPF loads a program that makes the calls which the walk is built on.
func checkBPF() (state, remedy string) {
	program, err := ebpf.NewProgramWithOptions(&ebpf.ProgramSpec{
		Type: ebpf.PerfEvent, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, -8), asm.Mov.Imm(asm.R2, 8), asm.Mov.Imm(asm.R3, 0),
			asm.FnProbeReadKernel.Call(), asm.Return(),
		},
	}, ebpf.ProgramOptions{LogDisabled: true})
	switch {
	case err == nil:
		_ = program.Close()
		return "programs load", ""
	case errors.Is(err, unix.ENOSYS):
		return "the bpf system call is missing", "use a kernel with CONFIG_BPF_SYSCALL, and let seccomp allow bpf"
	case strings.Contains(readLine("/sys/kernel/security/lockdown"), "[confidentiality]"):
		return "kernel lockdown forbids BPF to read the kernel", "boot with lockdown=integrity"
	case errors.Is(err, os.ErrPermission):
		return "not allowed to load BPF programs", remedyForDenial("bpf")
	}
	return "the kernel refuses a tracing program: " + err.Error(), "use a kernel with CONFIG_BPF_EVENTS"
}

// checkFeatures probes for the newest things that the walk needs. Distributions backport them, so no version tells.
func checkFeatures() (state, remedy string) {
	var missing []string
	if errors.Is(features.HaveProgramHelper(ebpf.PerfEvent, asm.FnLoop), ebpf.ErrNotSupported) {
		missing = append(missing, "bpf_loop")
	}
	var memory *btf.Struct
	if types, err := btf.LoadKernelSpec(); err == nil && types.TypeByName("mm_struct", &memory) == nil && !hasMember(memory.Members, "mm_mt") {
		missing = append(missing, "a maple tree of mappings")
	}
	if missing != nil {
		return "the kernel lacks " + strings.Join(missing, " and "), newerKernel
	}
	return "none is known to be missing", ""
}

func hasMember(members []btf.Member, name string) bool {
	return slices.ContainsFunc(members, func(member btf.Member) bool {
		inner, isStruct := member.Type.(*btf.Struct)
		return member.Name == name || member.Name == "" && isStruct && hasMember(inner.Members, name)
	})
}

// checkWalk has the kernel verify the very program that a recording would use. It attaches nothing.
func checkWalk() (state, remedy string) {
	loaded, err := bpf.Load(bpf.Config{Programs: []string{bpf.ClockProgram}, SlotsPerCPU: 1, Runtimes: all.List})
	if err != nil {
		return "does not load", "mend what fails above; if nothing does, report this: " + withoutBlame(err)
	}
	_ = loaded.Close()
	return "loads", ""
}
