package testkit

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// RunInGuest boots a series of Linux with some files, runs the top-level test again there, and returns what it printed.
// The variables, each NAME=VALUE, must tell the test that it is in the guest. Its package must lie directly in tests/.
func RunInGuest(t *testing.T, series string, files []string, variables ...string) string {
	t.Helper()
	Need(t, "qemu-system-x86_64")
	args := []string{series}
	for _, file := range files {
		args = append(args, "-f", file)
	}
	test, _, _ := strings.Cut(t.Name(), "/")
	// An idle guest's clock runs ahead, so a test that is stuck prints its goroutines before the guest is stopped.
	command := []string{os.Args[0], "-test.v", "-test.timeout", "20m", "-test.run", "^" + test + "$"}
	args = slices.Concat(args, []string{"env", "CI=true"}, variables, command)
	printed, err := exec.CommandContext(t.Context(), "../../tools/guest", args...).CombinedOutput()
	output := string(printed)
	if strings.Contains(output, "run tools/setup kernels") {
		Skip(t, "%s", output)
	}
	if t.Log(output); err != nil || !strings.Contains(output, "--- PASS: "+test) {
		t.Fatalf("the test did not pass on Linux %s: %v", series, err)
	}
	return output
}
