package events

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestEveryCallOfAFunction(t *testing.T) {
	known := buildKnown(t)
	all, summary := testkit.Record(t, "-e", "uprobe:"+known+":probed", "--", known, "calls", "20000")
	all.RequireTotal(t, 15000, inMain+`calls;left;probed$`)
	all.RequireTotal(t, 5000, inMain+`calls;right;probed$`)
	testkit.RequireText(t, summary, "20000 samples", "100.0% complete")
}

func TestBytesAllocated(t *testing.T) {
	known, private := buildKnown(t), t.TempDir()
	system, _ := testkit.Run(t, "gcc", "-print-file-name=libc.so.6")
	testkit.Run(t, "cp", strings.TrimSpace(system), private)
	t.Setenv("LD_LIBRARY_PATH", private)
	all, _ := testkit.Record(t, "-e", "uprobe:libc:malloc", "--weight", "arg1", "--", known, "allocates", "1000")
	all.RequireTotal(t, 1000*100, inMain+`allocates;small;malloc$`)
	all.RequireTotal(t, 1000*5000, inMain+`allocates;large;malloc$`)
}

func TestStaticProbeWithASemaphore(t *testing.T) {
	known := buildKnown(t)
	for weight, want := range map[string]int64{"arg1": 99*100/2 + 200, "arg2": 700, "arg3": 1400} {
		all, _ := testkit.Record(t, "-e", "usdt:"+known+":shop:sale", "--weight", weight, "--", known, "sells", "100")
		all.RequireTotal(t, want, inMain+`sells$`)
	}
}

func TestFunctionThatStartsWithALandingPad(t *testing.T) {
	known := testkit.Build(t, "known", "gcc", "-O0", "-fcf-protection", "-pthread", "testdata/known.c")
	all, _ := testkit.Record(t, "-e", "uprobe:"+known+":probed", "--weight", "arg1", "--", known, "calls", "400")
	all.RequireTotal(t, 300, inMain+`calls;left;probed$`)
	all.RequireTotal(t, 100*100, inMain+`calls;right;probed$`)
}

func TestDemangledNames(t *testing.T) {
	till := testkit.Build(t, "till", "g++", "-O2", "testdata/till.cpp")
	both, one := "uprobe:"+till+":shop::Till<int>::add", "uprobe:"+till+":shop::Till<int>::add(int, int)"
	r := testkit.RecordEvents(t, "-e", both, "-e", one, "--", till)
	r.Select(t, both).RequireTotal(t, 300, `^till;_start;.*;main;shop::Till<int>::add$`)
	r.Select(t, one).RequireTotal(t, 100, `^till;_start;.*;main;shop::Till<int>::add$`)
}

func TestGoFunctionWhoseStackGrows(t *testing.T) {
	grow := testkit.BuildGo(t, "go", "grow", "-ldflags=-s -w", "testdata/grow/main.go")
	all, _ := testkit.Record(t, "-e", "uprobe:"+grow+":main.climb", "--weight", "arg1", "--", grow)
	all.RequireTotal(t, 3*2000, `^grow;runtime.goexit;main.main.func1(;main.climb)+$`)
}

func TestProbeFollowsForksThreadsAndExec(t *testing.T) {
	known := buildKnown(t)
	all, _ := testkit.Record(t, "-e", "uprobe:"+known+":probed", "--by-thread", "--", known, "family", "400")
	all.RequireTotal(t, 5*400, `;calls;(left|right);probed$`)
	all.RequireTotal(t, 400, `^known/caller-\d+;.*;start_thread;caller;calls;`)
	all.RequireComplete(t, 1)
}

func TestProbeIsOnlyInTheRecordedProcesses(t *testing.T) {
	known := buildKnown(t)
	chosen, bystander := startWaiting(t, known, 400), startWaiting(t, known, 4)
	probe := "uprobe:" + known + ":probed"
	r := recordWhile(t, func(recorder int) {
		// The breakpoint comes with the first event. Children inherit only the next two, one for each thread.
		awaitPerfEvents(t, recorder, 3)
		chosen.awaitProbe(t)
		if bystander.release(t) {
			t.Error("the probe is in a process that is not being recorded")
		}
		if !chosen.release(t) {
			t.Error("the program cannot see the probe, so the bystander's word counts for nothing")
		}
	}, "-e", probe, "-p", chosen.pid)
	r.Select(t, probe).RequireTotal(t, 5*400, `;calls;(left|right);probed$`)
}

func TestProbeByNameReachesLaterProcesses(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	known := buildKnown(t)
	other := filepath.Join(filepath.Dir(known), "other")
	if err := os.Link(known, other); err != nil {
		t.Fatal(err)
	}
	probe, first := "uprobe:"+known+":probed", startWaiting(t, known, 0)
	r := recordWhile(t, func(int) {
		first.awaitProbe(t)
		later, bystander := startWaiting(t, known, 400), startWaiting(t, other, 4)
		later.awaitProbe(t)
		if bystander.release(t) || !later.release(t) {
			t.Error("the probe is in the wrong process")
		}
	}, "-e", probe, "--comm", "known")
	// One of the five is run as /proc/self/exe, which changes its name.
	r.Select(t, probe).RequireTotal(t, 4*400, `;probed$`)
}

func TestProbeInTheWholeNamespace(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	known := buildKnown(t)
	probe, first := "uprobe:"+known+":probed", startWaiting(t, known, 100)
	r := recordWhile(t, func(int) {
		first.awaitProbe(t)
		first.release(t)
		testkit.Run(t, known, "calls", "300")
	}, "-e", probe)
	r.Select(t, probe).RequireTotal(t, 5*100+300, `;calls;(left|right);probed$`)
}
