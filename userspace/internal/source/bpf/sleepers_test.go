package bpf

import (
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// The stacks of the sleeping threads would fill the ring many times over, and its reader starts late.
func TestSleepersWaitForRoomInTheRing(t *testing.T) {
	testkit.NeedRoot(t)
	const threads = 500
	var locked sync.WaitGroup
	locked.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			locked.Done()
			<-t.Context().Done()
		}()
	}
	locked.Wait()
	k := loadForSleepers(t, os.Getpid())
	if stacks, walkable := countStacks(t, k, k.FindSleepers); stacks < threads*9/10 || walkable != stacks {
		t.Errorf("%d threads gave %d stacks, of which %d can be walked", threads, stacks, walkable)
	}
}

func TestRehearsalMeetsRunningThreads(t *testing.T) {
	testkit.NeedRoot(t)
	k := loadForSleepers(t, testkit.Start(t, "sh", "-c", "while :; do :; done").Process.Pid)
	if stacks, walkable := countStacks(t, k, k.Rehearse); stacks != 1 || walkable != 1 {
		t.Errorf("a rehearsal gave %d stacks, of which %d can be walked", stacks, walkable)
	}
	if stacks, _ := countStacks(t, k, k.FindSleepers); stacks != 0 {
		t.Errorf("%d threads are said to be asleep", stacks)
	}
}

func loadForSleepers(t *testing.T, pid int) *Kernel {
	k, err := Load(Config{
		Programs: []string{SleepersProgram}, Runtimes: all.List, Native: true, SlotsPerCPU: 1, RingBytes: 64 << 10,
		Filter: Filter{ByPID: true}, Sleeps: &SleepConfig{OffCPU: 0, Wall: -1, Threads: 2000},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = k.Close() })
	k.AddTarget(pid)
	return k
}

// countStacks reads what send sends, from a little after its start.
func countStacks(t *testing.T, k *Kernel, send func() error) (stacks, walkable int) {
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		if err := send(); err != nil {
			t.Error(err)
		}
		_ = k.Flush()
	})
	time.Sleep(100 * time.Millisecond)
	for {
		record, err := k.Next()
		if err != nil {
			t.Fatal(err)
		}
		if s, isStack := record.(*source.Stack); isStack {
			if stacks++; s.Snapshot != nil && len(s.Snapshot.Mappings) > 0 {
				walkable++
			}
		} else if record == (source.Flushed{}) {
			return stacks, walkable
		}
	}
}
