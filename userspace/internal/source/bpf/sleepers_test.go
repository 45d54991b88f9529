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
	k, err := Load(Config{
		Programs: []string{SleepersProgram}, Runtimes: all.List, Native: true, SlotsPerCPU: 1, RingBytes: 64 << 10,
		Filter: Filter{ByPID: true}, Sleeps: &SleepConfig{OffCPU: 0, Wall: -1, Threads: 4 * threads},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = k.Close() }()
	k.AddTarget(os.Getpid())
	var iterating sync.WaitGroup
	defer iterating.Wait()
	iterating.Go(func() {
		if err := k.ForEachTask(SleepersProgram); err != nil {
			t.Error(err)
		}
		_ = k.Flush()
	})
	time.Sleep(100 * time.Millisecond)
	stacks, walkable := 0, 0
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
			break
		}
	}
	if stacks < threads*9/10 || walkable != stacks {
		t.Errorf("%d threads gave %d stacks, of which %d can be walked", threads, stacks, walkable)
	}
}
