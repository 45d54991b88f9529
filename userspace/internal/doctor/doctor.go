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

// essentials are cheap enough for Explain, which reports the first that fails.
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
