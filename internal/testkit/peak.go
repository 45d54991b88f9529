package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// Weighed is Command, and also returns a function that gives the program's peak memory in MB once it has ended.
// A small process stands in between, because the kernel starts a child's peak at its parent's, and a test can be large.
func Weighed(t testing.TB, program string, args ...string) (cmd *exec.Cmd, megabytes func() int) {
	t.Helper()
	const script = `import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as file:
    file.write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 1000000))
sys.exit(status)`
	result := filepath.Join(t.TempDir(), "peak")
	return Command(t, "python3", append([]string{"-c", script, result, Need(t, program)}, args...)...), func() int {
		t.Helper()
		text, _ := os.ReadFile(result)
		peak, err := strconv.Atoi(string(text))
		if err != nil {
			t.Fatal("no peak memory was recorded:", err)
		}
		return peak
	}
}
