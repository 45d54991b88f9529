package events

import (
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/collector"
)

const inNap = `;nap;.*nanosleep` + inKernel

func TestOffCPUAndWallTime(t *testing.T) {
	r := testkit.RecordEvents(t, "-e", "off-cpu,wall", "-F", "499", "--", buildKnown(t), "sleeps", "10")
	slept, took := measured(t, r.Stdout)
	blocked, wall := r.Select(t, "off-cpu"), r.Select(t, "wall")
	blocked.RequireNear(t, slept, 0.05, inMain+`sleeps`+inNap)
	blocked.RequireTotal(t, 0, `;burn;`)
	wall.RequireNear(t, slept, 0.05, inMain+`sleeps;nap`)
	wall.RequireNear(t, took, 0.05, inMain+`sleeps`)
}

func TestShortSleepsAreLeftOut(t *testing.T) {
	all, _ := testkit.Record(t, "-e", "off-cpu", "--min-block", "500ms", "--", buildKnown(t), "blinks", "20")
	all.RequireTotal(t, 0, `;blink;`)
	all.RequireShare(t, 1, inMain+`blinks`+inNap)
}

// The threads sleep from before the start to after the end, and each profile has its own piece of that.
func TestSleepThatOutlastsTheRecording(t *testing.T) {
	testkit.NeedRoot(t)
	w := startWaiting(t, buildKnown(t), 0)
	c, err := collector.Start(collector.Options{PIDs: []int{w.cmd.Process.Pid}, Events: []string{"off-cpu"}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	for range 2 {
		time.Sleep(700 * time.Millisecond)
		profile, all := c.Flush(), testkit.Folded{}
		for _, sample := range profile.Samples {
			names := ""
			for _, location := range sample.Stack {
				names = ";" + location.Name(0) + names
			}
			all[sample.Process+names] += sample.Values[0]
		}
		all.RequireNear(t, int64(profile.Duration), 0.05, inMain+`awaits;[^;]*read`+inKernel)
		all.RequireNear(t, int64(profile.Duration), 0.05, `;start_thread;waiter;[^;]*pause`+inKernel)
	}
}

func TestEverySwitchOfARally(t *testing.T) {
	all, summary := testkit.Record(t, "-e", "off-cpu", "--", buildKnown(t), "rallies", "50000")
	all.Matching(`;rallies;`).RequireShare(t, 1, inMain+`rallies;`)
	all.RequireComplete(t, 0.99)
	testkit.RequireText(t, summary, " 0 lost")
}

func TestThreadThatHasExitedIsNotAsleep(t *testing.T) {
	known := buildKnown(t)
	all, _ := testkit.Record(t, "-e", "off-cpu", "--", "sh", "-c", known+" family 1; "+known+" blinks 0")
	all.RequireTotal(t, 0, `do_task_dead`)
	all.Matching(`;family;`).RequireShare(t, 1, `^known;_start;`)
}
