//go:build soak

package kernels

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

var soakTime = flag.Duration("soak", time.Hour, "how long each guest runs")

// Any complaint of the kernel's ends the guest. Without a PMU there is no NMI watchdog, so a CPU that is stuck with
// interrupts off is found by RCU on the other.
const detectors = "ignore_loglevel panic_on_warn=1 softlockup_panic=1 nmi_watchdog=panic,1 hung_task_panic=1 " +
	"sysctl.kernel.panic_on_rcu_stall=1 workqueue.watchdog_thresh=30"

// The guest ends by itself, or a round that hangs would go unnoticed. Of its clocks only the RTC keeps the host's time.
const (
	rounds = `grep -r . /proc/sys/kernel/*panic* /proc/sys/kernel/*watchdog*
		while [ "$(cat /sys/class/rtc/rtc0/since_epoch)" -le "$1" ]; do "$0" -test.v -test.run ^TestRound$; done`
	longestRound = 20 * time.Minute
)

var complaint = regexp.MustCompile(`(?m)^.*(WARNING:|BUG:|Oops|Kernel panic|Call Trace|detected (expedited )?stall|blocked for more than).*$`)

// TestSoak repeats TestRound in each guest until the time is up, and keeps the consoles.
func TestSoak(t *testing.T) {
	programs, kept := buildPrograms(t), filepath.Join(testkit.Cache(t), "soak")
	if err := os.MkdirAll(kept, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, series := range []string{"6.1", "6.12"} {
		t.Run(series, func(t *testing.T) {
			t.Parallel()
			console, log := filepath.Join(kept, series+".console"), filepath.Join(kept, series+".log")
			output, err := os.Create(log)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = output.Close() }()
			cmd := exec.CommandContext(t.Context(), "../../tools/guest", series, "-f", programs,
				"env", programsVariable+"="+programs, "CI=true", "sh", "-c", rounds, os.Args[0], fmt.Sprint(time.Now().Add(*soakTime).Unix()))
			cmd.Env = append(os.Environ(), fmt.Sprint("GUEST_TIMEOUT=", int((*soakTime+longestRound).Seconds())),
				"GUEST_CONSOLE="+console, "GUEST_BOOT="+detectors)
			cmd.Stdout = output
			start := time.Now()
			if err := cmd.Run(); err != nil {
				t.Errorf("the guest ended after %v: %v", time.Since(start), err)
			}
			said, _ := os.ReadFile(console)
			for _, line := range complaint.FindAll(said, 10) {
				t.Errorf("%s", line)
			}
			text, _ := os.ReadFile(log)
			passed, failed := strings.Count(string(text), "\nPASS\n"), strings.Count(string(text), "\nFAIL\n")
			if t.Logf("%d rounds passed and %d failed: see %s and %s", passed, failed, log, console); passed == 0 || failed > 0 {
				t.Fail()
			}
		})
	}
}

func TestRound(t *testing.T) {
	if os.Getenv(programsVariable) == "" {
		testkit.Skip(t, "runs only in the guests of TestSoak")
	}
	t.Setenv("PATH", os.Getenv(programsVariable)+":/bin")
	// Undo what the last round did.
	testkit.Run(t, "sh", "-c", "rm -f /tmp/after* /tmp/*.folded; echo 3 >/proc/sys/kernel/perf_event_paranoid")
	t.Run("stress", testStress)
	recordInGuest(t)
}

// testStress has two recorders walk from interrupts, probes, faults and the scheduler at once, while processes come
// and go, change their mappings and crash, and a CPU leaves. One recorder is killed in the middle of it.
func testStress(t *testing.T) {
	const work = `known differs 2000 & known deep 300 & known rallies 2000 & ledger 20000000 & grow &
		for i in 1 2 3 4 5; do known family 100; known faults 2000; known sells 100; known stores 100; known crashes; done
		echo 0 >/sys/devices/system/cpu/cpu1/online; known allocates 500; echo 1 >/sys/devices/system/cpu/cpu1/online
		known abyss 100; wait`
	const events = "cpu-clock,off-cpu,page-faults,context-switches,crash,kprobe:vfs_read,syscalls:sys_enter_mmap," +
		"sched:sched_waking,uprobe:known:probed,usdt:known:shop:sale,mem:" + watchedAddress + "/8:w"
	path := filepath.Join(t.TempDir(), "stress.folded")
	victim := testkit.Start(t, "stackweave", "record", "-F", "499", "-o", path+".pb.gz",
		"-e", "cpu-clock,off-cpu,uprobe:known:probed,kprobe:do_mmap", "--", "sh", "-c",
		fmt.Sprintf("for i in $(seq %d); do known family 50; known differs 100; done; known family 2000 & kill -9 $PPID", 5+rand.IntN(20)))
	_, summary := testkit.Run(t, "stackweave", "record", "-F", "999", "-e", events, "--select", "page-faults", "-o", path, "--", "sh", "-c", work)
	t.Log(summary)
	if err := victim.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Errorf("the recorder that was to be killed: %v", err)
	}
	testkit.ReadFolded(t, path).Matching(`^known;`).RequireComplete(t, 0.9)
}
