package haskell_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

type dumpedProcess struct {
	Threads []dumpedThread
	Haskell struct {
		Version     string `json:"ghc_version"`
		Way         string
		Threads     []dumpedThread
		SoughtStuck bool `json:"sought_stuck"`
		Groups      []struct {
			Count   int
			Threads []int
		}
	}
}

type dumpedThread struct {
	ID, TID         int
	Label           string
	BlockedIn       string `json:"blocked_in"`
	BlockedOn       string `json:"blocked_on"`
	WaitsFor        int    `json:"waits_for"`
	Complete, Stuck bool
	TVars           []struct{ Address, Holds string }
	Frames          []dumpedFrame
	CostCentres     []struct{ Module, Label, Span string } `json:"cost_centres"`
}

type dumpedFrame struct {
	Function string
	GC       bool
	STG      struct {
		Address  string
		Size     uint64
		Type     string `json:"closure_type"`
		RefersTo string `json:"refers_to"`
	}
}

// folded returns the thread's functions as in a folded line.
func (d dumpedThread) folded() string {
	var names []string
	for _, frame := range slices.Backward(d.Frames) {
		if frame.GC {
			names = append(names, "[GC]")
		}
		if !strings.HasPrefix(frame.Function, "stg_") {
			names = append(names, frame.Function)
		}
	}
	return "chains;" + strings.Join(names, ";")
}

func (d dumpedThread) framesOfType(closure string) []dumpedFrame {
	return slices.DeleteFunc(slices.Clone(d.Frames), func(f dumpedFrame) bool { return f.STG.Type != closure })
}

func requireMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("no match of %s in:\n%.3000s", pattern, text)
	}
}

// start runs the program until it is ready, and returns its PID and the ids that it has printed for its threads.
func start(t *testing.T, way, mode string) (pid string, ids map[string]int) {
	t.Helper()
	s := startServer(t, chains(t, way), mode, "300000")
	return s.pid, s.ids
}

func dumpText(t *testing.T, args ...string) string {
	t.Helper()
	text, _ := testkit.Run(t, testkit.Stackweave(t), append([]string{"dump"}, args...)...)
	return text
}

func dump(t *testing.T, args ...string) dumpedProcess {
	t.Helper()
	var all struct{ Processes []dumpedProcess }
	if err := json.Unmarshal([]byte(dumpText(t, append(args, "--json")...)), &all); err != nil || len(all.Processes) != 1 {
		t.Fatal(len(all.Processes), "processes:", err)
	}
	return all.Processes[0]
}

func TestDeadlock(t *testing.T) {
	version := ghcVersion(t)
	for way, runtimeWay := range map[string]string{
		"plain": "v", "stripped": "thr", "dynamic": "thr_dyn", "prof": "thr_p", "debug": "thr_debug",
	} {
		t.Run(way, func(t *testing.T) {
			pid, ids := start(t, way, "deadlock")
			process := dump(t, "-p", pid)
			if h := process.Haskell; h.Version != version || h.Way != runtimeWay {
				t.Errorf("GHC %s, way %s; want %s, %s", h.Version, h.Way, version, runtimeWay)
			}
			checkDeadlock(t, way, process, ids)
			if way == "dynamic" || way == "prof" {
				checkDeadlock(t, way, dump(t, "--core", testkit.Gcore(t, pid)), ids)
			}
		})
	}
}

func checkDeadlock(t *testing.T, way string, process dumpedProcess, ids map[string]int) {
	t.Helper()
	threads := map[string]dumpedThread{}
	for label, want := range map[string]struct{ wait, function string }{
		"left": {"takeMVar", "lockBoth"}, "right": {"takeMVar", "lockBoth"}, "put": {"putMVar", ""},
		"flag": {"STM", "awaitFlag"}, "deep": {"readMVar", "sink"}, "late": {"black hole", ""},
	} {
		at := slices.IndexFunc(process.Haskell.Threads, func(d dumpedThread) bool { return d.ID == ids[label] })
		if at < 0 {
			t.Fatalf("thread %d (%s) is missing", ids[label], label)
		}
		thread := process.Haskell.Threads[at]
		if threads[label] = thread; thread.BlockedIn != want.wait || !thread.Complete || way == "debug" && thread.Label != label {
			t.Errorf("%s: label %q, blocked in %q, complete %t", label, thread.Label, thread.BlockedIn, thread.Complete)
		}
		if want.function != "" && way != "stripped" {
			requireMatch(t, thread.folded(), chain(want.function))
		}
		if want.function != "" && way == "prof" {
			requireMatch(t, fmt.Sprint(thread.CostCentres), `^\[\{Main `+want.function+` testdata/Chains\.hs:\d+:1-\d+\} .*\{MAIN MAIN `)
		}
	}
	if left, right := threads["left"].BlockedOn, threads["right"].BlockedOn; left == right || left == "" || right == "" {
		t.Errorf("the two wait on the MVars %q and %q", left, right)
	}
	deep, late := threads["deep"], threads["late"]
	if updates := deep.framesOfType("UPDATE_FRAME"); late.WaitsFor != deep.ID ||
		!slices.ContainsFunc(updates, func(f dumpedFrame) bool { return f.STG.RefersTo == late.BlockedOn }) {
		t.Errorf("late waits for thread %d and thunk %s; thread %d updates %v", late.WaitsFor, late.BlockedOn, deep.ID, updates)
	}
	checkChunks(t, deep)
}

// checkChunks requires that the frames tile their chunks.
func checkChunks(t *testing.T, deep dumpedThread) {
	t.Helper()
	if chunks := len(deep.framesOfType("UNDERFLOW_FRAME")) + 1; len(deep.Frames) < 5000 || len(deep.Frames) > 5030 || chunks < 3 {
		t.Errorf("%d frames in %d chunks, want a little over 5,000 in several", len(deep.Frames), chunks)
	}
	for i, frame := range deep.Frames[:len(deep.Frames)-1] {
		address, _ := strconv.ParseUint(frame.STG.Address, 0, 64)
		if next := deep.Frames[i+1].STG.Address; frame.STG.Type != "UNDERFLOW_FRAME" && fmt.Sprintf("%#x", address+frame.STG.Size) != next {
			t.Fatalf("frame %d is %+v, and the next is at %s", i, frame.STG, next)
		}
	}
}

func TestDeadlockAsText(t *testing.T) {
	pid, ids := start(t, "debug", "deadlock")
	requireMatch(t, dumpText(t, "-p", pid),
		fmt.Sprintf(`\nHaskell thread %d \(left\): blocked in takeMVar on empty MVar 0x42\w+\n.*\n#1 +0x\w+  Main\.(\$w)?lockBoth`, ids["left"]))
	verbose := dumpText(t, "-p", pid, "-v")
	requireMatch(t, verbose, `STG frame at 0x42\w+: CATCH_FRAME, size \d+ bytes, handler 0x\w+ \(FUN_STATIC GHC\.(Internal\.)?Conc\.Sync\.`)
	requireMatch(t, verbose, `UPDATE_FRAME, size 16 bytes, thunk 0x42\w+ \(BLACKHOLE `)
	requireMatch(t, verbose, `function GHC\.(Internal\.)?Event\.[^\n]*, package (base|ghc-internal)`)
	requireMatch(t, dumpText(t, "-p", pid, "--tree"), fmt.Sprintf(`=> 1 thread: %d \(Haskell: flag\)`, ids["flag"]))
}

// dumpsOf returns ten dumps of one run, since any one can fall between two rounds of the work.
func dumpsOf(t *testing.T, way, mode string) (processes []dumpedProcess) {
	t.Helper()
	pid, _ := start(t, way, mode)
	for range 10 {
		processes = append(processes, dump(t, "-p", pid))
	}
	return processes
}

func TestDumpOfRunningCode(t *testing.T) {
	right := 0
	for _, process := range dumpsOf(t, "prof", "busy") {
		main := process.Threads[0]
		at := slices.IndexFunc(process.Haskell.Threads, func(d dumpedThread) bool { return d.TID == main.TID })
		if at >= 0 && process.Haskell.Threads[at].BlockedIn == "" && regexp.MustCompile(fromMain+inMain+burns).MatchString(main.folded()) &&
			regexp.MustCompile(`Main burn .*Main middle .*Main outer .*Main main `).MatchString(fmt.Sprint(process.Haskell.Threads[at].CostCentres)) {
			right++
		} else {
			t.Log(main.folded(), process.Haskell.Threads)
		}
	}
	if right < 8 {
		t.Errorf("%d of 10 dumps show the running thread", right)
	}
}

func TestDumpDuringCollection(t *testing.T) {
	collecting := 0
	for _, process := range dumpsOf(t, "plain", "collect") {
		if strings.Contains(process.Threads[0].folded(), ";[GC];GarbageCollect") &&
			slices.ContainsFunc(process.Haskell.Threads, func(d dumpedThread) bool { return d.BlockedIn == "readMVar" && d.Complete }) {
			collecting++
		}
	}
	if collecting < 7 {
		t.Errorf("%d of 10 dumps show the collector and the blocked thread", collecting)
	}
}
