// Package doctor finds out which privileges and kernel features Stackweave has here, and names the remedy for each
// that it lacks.
package doctor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

// Finding is the result of one check.
type Finding struct {
	Subject, State string
	// Remedy is empty if all is well.
	Remedy string
	// Essential is set if no walk in the kernel can do without the subject.
	Essential bool
}

type check struct {
	subject string
	run     func() (state, remedy string)
}

var essentials = []check{
	{"kernel", checkKernel}, {"privileges", checkPrivileges}, {"kernel types", checkBTF},
	{"BPF", checkBPF}, {"BPF features", checkFeatures}, {"perf events", checkPerfEvents}, {"/proc", checkProc},
}

var extras = []check{
	{"without BPF", checkCopies},
	{"other users", checkFileAccess}, {"tracepoints", checkTracepoints},
	{"user probes", feature(trigger.HasUserProbes, "the kernel has no uprobes", "use a kernel with CONFIG_UPROBE_EVENTS")},
	{"kernel probes", feature(trigger.HasKernelProbes, "the kernel has no kprobes",
		"use a tracepoint, or a kernel with CONFIG_KPROBE_EVENTS")},
	{"hardware counters", feature(trigger.HasCounters, "no PMU, as is usual in a virtual machine",
		"use cpu-clock, which is the default, or have the hypervisor pass the PMU through")},
}

func examine(checks []check, essential bool) (findings []Finding) {
	for _, c := range checks {
		state, remedy := c.run()
		findings = append(findings, Finding{c.subject, state, remedy, essential})
	}
	return findings
}

// Examine runs every check.
func Examine() []Finding {
	return slices.Concat(examine(essentials, true), examine([]check{{"the walk", checkWalk}}, true), examine(extras, false))
}

// Explain adds the first missing privilege or kernel feature, and its remedy, to a failure to start.
func Explain(err error) error {
	if err == nil || errors.Is(err, errLockUp) {
		return err
	}
	for _, c := range essentials {
		if state, remedy := c.run(); remedy != "" {
			return &explained{err, fmt.Sprintf("%s: %s (stackweave doctor tells more)", state, remedy)}
		}
	}
	return err
}

type explained struct {
	cause  error
	advice string
}

func (e *explained) Unwrap() error { return e.cause }

func (e *explained) Error() string { return withoutBlame(e.cause) + "\n" + e.advice }

// withoutBlame drops the BPF library's blame of every EPERM on RLIMIT_MEMLOCK, which has not applied since Linux 5.11.
func withoutBlame(err error) string {
	text, _, _ := strings.Cut(err.Error(), " (MEMLOCK")
	return text
}

func feature(has func() bool, lack, remedy string) func() (string, string) {
	return func() (string, string) {
		if has() {
			return "present", ""
		}
		return lack, remedy
	}
}

func readLine(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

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

func checkPerfEvents() (state, remedy string) {
	paranoid := "kernel.perf_event_paranoid is " + readLine("/proc/sys/kernel/perf_event_paranoid")
	switch err := openClock(-1, 0); {
	case err == nil:
		return "every CPU can be sampled", ""
	case !errors.Is(err, os.ErrPermission):
		return "perf events do not open: " + err.Error(), "use a kernel with CONFIG_PERF_EVENTS, and let seccomp allow perf_event_open"
	case errors.Is(err, unix.EACCES) && paranoidLevel() > 2 && held().has(unix.CAP_PERFMON) && !held().has(unix.CAP_SYS_ADMIN):
		return paranoid + ", at which this kernel asks for CAP_SYS_ADMIN", "grant that too, or run sysctl kernel.perf_event_paranoid=2"
	}
	return "not allowed to sample every CPU, and " + paranoid, remedyForDenial("perf_event_open")
}

func paranoidLevel() int {
	level, _ := strconv.Atoi(readLine("/proc/sys/kernel/perf_event_paranoid"))
	return level
}

func checkProc() (state, remedy string) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return "/proc is not that of our PID namespace", "mount one, as unshare --mount-proc does"
	}
	return "shows our PID namespace", ""
}

func checkTracepoints() (state, remedy string) {
	names, err := trigger.Tracepoints()
	if err != nil {
		return err.Error(), "tracepoints, and user probes in chosen processes, need tracefs: run as root"
	}
	return strconv.Itoa(len(names)) + " in tracefs", ""
}
