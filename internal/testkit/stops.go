package testkit

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
)

// StopEvent is hit by a program that has just logged its own backtrace, and calls getppid to have the kernel's taken.
const StopEvent = "syscalls:sys_enter_getppid"

// ReadStops returns the backtraces in a program's log, which has one a line.
func ReadStops(t testing.TB, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// RequireTold fails the test unless a program has told at least so many backtraces, and a share of them are here.
// spell gives a told backtrace the form of these stacks, and may be nil.
func (f Folded) RequireTold(t testing.TB, told []string, least int, share float64, spell func(string) string) {
	t.Helper()
	surplus, missed := maps.Clone(f), []string{}
	for _, stack := range told {
		if spell != nil {
			stack = spell(stack)
		}
		if surplus[stack]--; surplus[stack] < 0 {
			missed = append(missed, stack)
		}
	}
	agreed := len(told) - len(missed)
	t.Logf("%d of %d stacks agree", agreed, len(told))
	// The kernel skips a tracepoint's program now and then, while any BPF map is being written on its CPU.
	const skipped = 2
	if len(told) < least || float64(agreed+skipped) < share*float64(len(told)) {
		maps.DeleteFunc(surplus, func(_ string, count int64) bool { return count <= 0 })
		t.Errorf("told but not taken: %.2000s\ntaken but not told: %.2000s", fmt.Sprint(missed), fmt.Sprint(surplus))
	}
}
