package events

import (
	"os"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestPageFaults(t *testing.T) {
	known := buildKnown(t)
	all, _ := testkit.Record(t, "-e", "page-faults", "--", known, "faults", "5000")
	all.RequireTotal(t, 5000, inMain+`faults;touch$`)
	all.RequireComplete(t, 1)
	all.RequireNear(t, 50, 0.99, `^known;_start;_dl_start`)

	all, _ = testkit.Record(t, "-e", "faults", "-c", "100", "--", known, "faults", "5000")
	all.RequireNear(t, 5000, 0.05, inMain+`faults;touch$`)
	for stack, value := range all {
		if value%100 != 0 {
			t.Errorf("%s stands for %d faults", stack, value)
		}
	}
}

func TestContextSwitches(t *testing.T) {
	all, _ := testkit.Record(t, "-e", "context-switches", "--", buildKnown(t), "blinks", "40")
	// Being preempted adds to them, and a timer that is due at once takes away.
	all.RequireNear(t, 40, 0.1, inMain+`blinks;blink;nap;.*;do_nanosleep_\[k\];schedule_\[k\]`)
}

func TestTracepointsLeaveNoMount(t *testing.T) {
	before, _ := os.ReadFile("/proc/self/mountinfo")
	known := buildKnown(t)
	r := testkit.RecordEvents(t, "-e", "syscalls:sys_enter_write,sched:sched_process_fork", "--weight", "arg3", "--",
		"sh", "-c", known+" writes 3000; exec "+known+" family 0")
	r.Select(t, "syscalls:sys_enter_write").RequireTotal(t, 3000*12, inMain+`writes;[^;]*write`+inKernel)
	r.Select(t, "sched:sched_process_fork").RequireTotal(t, 3, inMain+`family;.*;kernel_clone_\[k\]$`)
	if after, _ := os.ReadFile("/proc/self/mountinfo"); strings.Count(string(after), "tracefs") != strings.Count(string(before), "tracefs") {
		t.Errorf("a mount was left:\n%s", after)
	}
}

func TestCrashes(t *testing.T) {
	all, _ := testkit.Record(t, "-e", "crash", "--", buildKnown(t), "crashes")
	all.RequireTotal(t, 1, inMain+`crashes;trip$`)
	all.RequireTotal(t, 1, inMain+`crashes;give_up;abort;`)
	all.RequireTotal(t, 2, ``)
}

func TestKernelAndUserHalvesBelongTogether(t *testing.T) {
	all, _ := testkit.Record(t, "-F", "1999", "--", buildKnown(t), "differs", "80000")
	all.Matching(`;vfs_read_`).RequireShare(t, 0.98, `;reader;`)
	all.Matching(`;(vm_mmap_pgoff|__vm_munmap)_`).RequireShare(t, 0.95, `;mapper;`)
	all.Matching(`;reader;`).RequireTotal(t, 0, `;(vm_mmap_pgoff|__vm_munmap)_`)
	all.Matching(`;mapper;`).RequireTotal(t, 0, `;vfs_read_`)
}

func TestClockInterruptsAProbesWalk(t *testing.T) {
	known := buildKnown(t)
	probe := "uprobe:" + known + ":probed"
	r := testkit.RecordEvents(t, "-e", probe, "-e", "cpu-clock", "-F", "4999", "--", known, "deep", "12000")
	const chain = inMain + `deep;(descend;){1000}descend;calls`
	hits, samples := r.Select(t, probe), r.Select(t, "cpu-clock")
	hits.RequireTotal(t, 9000, chain+`;left;probed$`)
	hits.RequireTotal(t, 3000, chain+`;right;probed$`)
	samples.Matching(`;calls;`).RequireShare(t, 0.99, chain)
}

func TestFloodIsThinnedAndStillAddsUp(t *testing.T) {
	known := buildKnown(t)
	const calls = 1_000_000
	all, summary := testkit.Record(t, "-e", "syscalls:sys_enter_getppid", "--", known, "abyss", "1000000")
	testkit.RequireText(t, summary, "over budget", " 0 lost")
	all.RequireNear(t, calls, 0.02, `;calls;(left|right);probed;getppid`)
	all.RequireNear(t, calls/4, 0.15, `;calls;right;`)
}

func TestHaskellOnEveryTrigger(t *testing.T) {
	entries := testkit.Build(t, "entries.o", "gcc", "-O2", "-c", "testdata/entries.c")
	ledger := testkit.Build(t, "ledger", "ghc", "-O", "-outputdir", t.TempDir(), "testdata/Ledger.hs", entries)
	probe := "uprobe:" + ledger + ":write_entry"
	r := testkit.RecordEvents(t, "-e", probe, "-e", "off-cpu", "-e", "syscalls:sys_enter_clock_nanosleep", "--", ledger, "1")
	const inHaskell = `^ledger;_start;.*;hs_main;.*;Main\.[^;]*`
	r.Select(t, probe).RequireTotal(t, 300, inHaskell+`postAll[^;]*;Main\.[^;]*post[^;]*;write_entry$`)
	r.Select(t, "off-cpu").RequireShare(t, 0.5, inHaskell+`rest[^;]*;doze;`)
	r.Select(t, "syscalls:sys_enter_clock_nanosleep").RequireTotal(t, 0, `incomplete`)
}
