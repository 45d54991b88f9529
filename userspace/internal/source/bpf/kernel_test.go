package bpf

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"pgregory.net/rapid"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
)

// The verifier's limit is a million instructions, and its counts grow from one kernel to the next.
func TestEveryProgramVerifiesWithRoomToSpare(t *testing.T) {
	testkit.NeedRoot(t)
	t.Run("counting", func(t *testing.T) { verifyAll(t, false) })
	t.Run("tracing", func(t *testing.T) { verifyAll(t, true) })
}

func verifyAll(t *testing.T, tracing bool) {
	spec, err := loadBpf()
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Sorted(maps.Keys(spec.Programs))
	k, err := Load(Config{
		Programs: names, Runtimes: all.List, SlotsPerCPU: 4, RingBytes: 1 << 20,
		Filter:   Filter{ByPID: true, Names: []string{"none"}, Dropping: true},
		ByThread: true, Describe: true, Tracing: tracing,
		Sleeps:      &SleepConfig{OffCPU: 0, Wall: 1, MinBlock: 1, Wakers: true, Threads: 1},
		Allocations: &AllocationConfig{Alloc: 2, Heap: 4, Interval: 1, Blocks: 1},
		forced:      map[string]any{"pid_namespace": uint32(1), "filter_by_cgroup": true},
	})
	if refusal, ok := errors.AsType[*ebpf.VerifierError](err); ok {
		t.Fatalf("%v\n%-40v", err, refusal)
	} else if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = k.Close() }()
	if k.reloader.config.withLines {
		t.Error("the programs were refused without their lines, and so loaded twice")
	}
	if err := k.reload(k.reloader.config, 1<<len(all.List)-1); err != nil {
		t.Fatalf("with every runtime: %+v", err)
	}
	for _, name := range names {
		info, err := k.Program(name).Info()
		if err != nil {
			t.Fatal(err)
		}
		verified, _ := info.VerifiedInstructions()
		if t.Logf("%s: %d instructions verified", name, verified); verified > 250_000 {
			t.Errorf("%s is within a factor of four of the limit", name)
		}
	}
}

func TestFreeListNeverOverlapsAndBecomesWholeAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 200
		free, used := freeList{{0, size}}, [size]bool{}
		var held []extent
		mark := func(e extent, value bool) {
			for i := e.first; i < e.first+e.lines; i++ {
				if used[i] == value {
					t.Fatalf("line %d is shared", i)
				}
				used[i] = value
			}
		}
		// A positive step takes so many lines, and any other picks an extent to give back.
		for _, lines := range rapid.SliceOf(rapid.IntRange(-40, 40)).Draw(t, "steps") {
			if lines > 0 {
				if e, ok := free.take(lines); ok {
					mark(e, true)
					held = append(held, e)
				}
			} else if len(held) > 0 {
				i := -lines % len(held)
				mark(held[i], false)
				free.give(held[i])
				held = slices.Delete(held, i, i+1)
			}
		}
		for _, e := range held {
			free.give(e)
		}
		if !slices.Equal(free, freeList{{0, size}}) {
			t.Fatalf("left with %v", free)
		}
	})
}
