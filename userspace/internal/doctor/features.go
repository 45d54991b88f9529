package doctor

import (
	"errors"
	"slices"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/internal/source/bpf"
)

const newerKernel = "use Linux 6.1.36 or later, or a kernel that has these backported"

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

// checkCopies says what can be recorded if the walk does not load.
func checkCopies() (state, remedy string) {
	switch {
	case openClock(-1, 0) == nil:
		return "perf's copies of the stack serve every target", ""
	case openClock(0, -1) == nil:
		return "perf's copies of the stack serve a command, and -p with your own processes", ""
	}
	return "perf events do not open, so nothing can be recorded", "run as root, or run sysctl kernel.perf_event_paranoid=2"
}

func openClock(pid, cpu int) error {
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK, Bits: unix.PerfBitDisabled}
	if attr.Size = uint32(unsafe.Sizeof(attr)); pid == 0 {
		attr.Bits |= unix.PerfBitExcludeKernel
	}
	fd, err := unix.PerfEventOpen(&attr, pid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err
}
