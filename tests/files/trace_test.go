package files

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// The kernel runs no tracepoint's program on a CPU while a system call there reads a map, and a trace harvests often.
func TestHarvestReadsNoMapBySystemCall(t *testing.T) {
	testkit.NeedRoot(t)
	sleeper := testkit.Start(t, "sleep", "600")
	log := t.TempDir() + "/calls"
	events, _ := testkit.Run(t, "strace", "-f", "-b", "execve", "-o", log, "-e", "trace=bpf", testkit.Stackweave(t), "record",
		"-e", "off-cpu,sched:sched_waking", "--min-block", "20ms", "--trace=json", "-d", "2s", "-p", strconv.Itoa(sleeper.Process.Pid))
	if !strings.Contains(events, "off-cpu") {
		t.Errorf("no sleep was traced: %s", events)
	}
	// The start takes five, and there are twenty harvests.
	if calls, err := os.ReadFile(log); err != nil || strings.Count(string(calls), "BPF_MAP_LOOKUP") > 10 {
		t.Errorf("%d calls read a map (%v)", strings.Count(string(calls), "BPF_MAP_LOOKUP"), err)
	}
}
