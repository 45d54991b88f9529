package golang_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	memorySource, withProfile = "testdata/memory/main.go", "testdata/memory/profiled.go"
	underMain                 = `^memory;runtime.goexit;runtime.main;main.main;`
	megabyte                  = 1_000_000
	// tolerance is over four standard deviations for the least of the amounts.
	tolerance = 0.15
)

func requireAllocations(t *testing.T, program string) testkit.Recording {
	t.Helper()
	r := testkit.RecordMemory(t, "-e", "alloc", "--", program)
	bytes := r.Select(t, "alloc")
	t.Log(r.Summary, bytes)
	bytes.RequireNear(t, 600*megabyte, tolerance, underMain+`main.small$`)
	bytes.RequireNear(t, 320*megabyte, tolerance+0.03, underMain+`main.medium$`)
	bytes.RequireNear(t, 48*8192*1000, tolerance, underMain+`main.large$`)
	bytes.RequireShare(t, 0.99, underMain+`main.\w+$|^memory;\[part-full spans\]$`)
	return r
}

func TestAllocationsWithoutProfiling(t *testing.T) {
	for _, release := range testkit.GoReleases {
		t.Run(release, func(t *testing.T) {
			program := testkit.BuildGo(t, release, "memory", stripped, memorySource)
			if r := requireAllocations(t, program); !strings.Contains(r.Summary, "no memory profiling linked in") {
				t.Errorf("nothing says what it costs: %s", r.Summary)
			}
			testkit.RequireNoHeap(t, "memory profiling off", program)
		})
	}
}

func TestMemoryFromTheRuntimesSamples(t *testing.T) {
	for _, release := range testkit.GoReleases {
		t.Run(release, func(t *testing.T) {
			program := testkit.BuildGo(t, release, "memory", stripped, "-buildmode=pie", memorySource, withProfile)
			requireAllocations(t, program).Select(t, "alloc-objects").RequireNear(t, 600*megabyte/64, tolerance, `main.small$`)

			r := testkit.RecordMemory(t, "-e", "heap", "-d", "1s", "-p", hold(t, program))
			live := r.Select(t, "heap")
			t.Log(r.Summary, live)
			live.RequireNear(t, 320*megabyte, tolerance+0.03, underMain+`main.leak;main.link$`)
			live.RequireShare(t, 0.95, `main.leak`)

			t.Setenv("NO_SAMPLES", "1")
			if r = testkit.RecordMemory(t, "-e", "heap", "-d", "1s", "-p", hold(t, program)); !strings.Contains(r.Summary, "MemProfileRate") {
				t.Errorf("nothing says why the heap is empty: %s", r.Summary)
			}
		})
	}
}

// hold returns the PID of a program that has leaked, and waits.
func hold(t *testing.T, program string) string {
	t.Helper()
	cmd := testkit.Command(t, program, "hold")
	_, _ = cmd.StdinPipe() // which stays open, for the program to wait on
	testkit.StartReady(t, cmd)
	return strconv.Itoa(cmd.Process.Pid)
}
