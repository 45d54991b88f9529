package trigger

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// To copy over a file gives another program its inode, as a file system may do when the first has been removed.
func TestNewFileWithAnOldInodeIsExamined(t *testing.T) {
	program, source := filepath.Join(t.TempDir(), "sleep"), filepath.Join(t.TempDir(), "static.s")
	if err := os.WriteFile(source, []byte(".globl _start\n_start: mov $34, %eax; syscall # pause\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var pids []int
	w := Allocations{
		Target: Target{Processes: func() []int { return pids }, Note: func(string) {}}, Sampler: "none", Follow: func(map[int]HeapReader) {},
	}.newWatch()
	scanWhileRunning := func(original string) error {
		testkit.Run(t, "cp", original, program)
		cmd := testkit.Command(t, program, "1000")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
		pids = []int{cmd.Process.Pid}
		testkit.Eventually(t, "mapped its program", func() bool {
			mappings, _ := proc.ExecutableMaps(cmd.Process.Pid)
			return slices.ContainsFunc(mappings, func(m proc.Mapping) bool { return m.Path == program })
		})
		return w.scan()
	}
	if err := scanWhileRunning("/bin/sleep"); err != nil {
		t.Fatal(err)
	}
	static := testkit.Build(t, "static", "gcc", "-static", "-nostdlib", "-s", source)
	if err := scanWhileRunning(static); err == nil || !strings.Contains(err.Error(), "statically linked") {
		t.Errorf("the second program gave %v", err)
	}
}
