package haskell_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	// Between these frames lie libc's and the scheduler's, which differ from one build to the next.
	cFrames  = `(;[^;\[A-Z][^;]*)*`
	fromMain = `^chains;_start` + cFrames + `;main;hs_main;scheduleWaitThread` + cFrames
	// The C library of another suite comes without its debug file.
	newThread  = `^chains(;(__)?clone3?;start_thread|(;libc\.so\.6` + address + `){2})`
	fromWorker = newThread + cFrames
	// inMain is the local functions of main, which have no symbols of their own.
	inMain   = `(;Main[.+][^;]*)+`
	leaf     = `(;__restore_rt.*)?(;[^;]*_\[k\])*$`
	inC      = `;c_outer;c_burn` + leaf
	collects = `;\[GC\]`
	// bystanders are the thread that forces collections, the runtime's timers and idle workers, and its start and end.
	bystanders = `Main\.churn|;usleep|performMajorGC|GHC\.(Internal\.)?Event\.|` + newThread + `;[^;]*;(read|poll|handle_tick)\b|;itimer_thread_func|;yieldCapability|` +
		`^chains;ld-linux|;(_dl_start|hs_init_ghc|hs_exit_|do_exit_)`
)

var burns = chain("outer", "middle", "burn") + leaf

// ownWork is the least share of a run, apart from collection and bystanders, that is the program's known chain.
var ownWork = 0.97

func TestKnownChains(t *testing.T) {
	// The foreign import is a top-level function that has no symbol.
	callsBack := fromMain + inMain + chain("viaCallback") + `(;GHC\.[^;]*bracket[^;]*` + chain("viaCallback") + ")?(;Main" + address + ")?;c_calls_back" + cFrames + ";scheduleWaitThread" + cFrames
	for _, c := range []struct{ way, mode, runtime, want string }{
		{"plain", "plain", "", fromMain + inMain + burns},
		{"plain", "lazy", "", fromMain + inMain + chain("lazily") + burns},
		{"plain", "wide", "", fromMain + inMain + chain("wide") + burns},
		{"plain", "stm", "", fromMain + inMain + chain("transaction") + burns},
		{"plain", "exception", "", fromMain + inMain + chain("guarded", "handler") + burns},
		{"plain", "unsafe", "", fromMain + inMain + chain("viaUnsafe") + inC},
		{"plain", "safe", "", fromMain + inMain + chain("viaSafe") + inC},
		{"plain", "callback", "", callsBack + chain("calledBack") + "(" + burns + "|" + chain("viaSafe") + inC + ")"},
		{"threaded", "threads", "-N2", fromWorker + inMain + chain("worker") + burns},
		{"threaded", "unsafe", "-N2 -qg", fromMain + inMain + chain("viaUnsafe") + inC},
		{"threaded", "safe", "-N2", fromWorker + inMain + chain("viaSafe") + inC},
		{"threaded", "safe", "-N2 --nonmoving-gc", fromWorker + inMain + chain("viaSafe") + inC},
		{"threaded", "callback", "-N2", callsBack + chain("calledBack") + "(" + burns + "|" + chain("viaSafe") + inC + ")"},
		{"dynamic", "plain", "", fromMain + inMain + burns},
		{"dynamic", "safe", "-N2", fromWorker + inMain + chain("viaSafe") + inC},
		{"lines", "exposed", "", fromMain + inMain + chain("exposed") + `;Main\.unexported` + burns},
		{"prof", "plain", "", fromMain + `;MAIN\.MAIN;Main\.main;Main\.outer;Main\.middle;Main\.burn` + leaf},
		{"prof", "unsafe", "", fromMain + `;MAIN\.MAIN;Main\.main;Main\.viaUnsafe` + inC},
		{"prof", "safe", "-N2", fromWorker + `;MAIN\.MAIN;Main\.main;Main\.viaSafe` + inC},
		{"prof", "callback", "", `;Main\.main;Main\.viaCallback;c_calls_back` + cFrames + `;MAIN\.MAIN(;Main\.viaCallback)?;Main\.calledBack(` + burns + `|;Main\.viaSafe` + inC + `)`},
	} {
		t.Run(strings.TrimSpace(c.way+" "+c.mode+" "+c.runtime), func(t *testing.T) {
			all := recordBothWalkers(t, append([]string{"--", chains(t, c.way), c.mode, "1000", "+RTS"}, strings.Fields(c.runtime)...)...)
			all.RequireComplete(t, 0.99)
			all.Matching(`burn`).RequireShare(t, 0.99, c.want)
			all.Without(collects).Without(bystanders).RequireShare(t, ownWork, c.want)
		})
	}
}

func TestUnderGMP(t *testing.T) {
	all := recordBothWalkers(t, "--", chains(t, "plain"), "gmp", "700")
	all.Matching(`;__gmpn_(mul|sqr|tdiv_qr);`).RequireShare(t, 0.99, fromMain+inMain+chain("square")+`;GHC\.`)
}

func TestEnteringAndLeavingSafeCalls(t *testing.T) {
	for _, way := range []string{"plain", "threaded"} {
		all := recordBothWalkers(t, "--", chains(t, way), "brief", "700")
		all.RequireComplete(t, 0.99)
		all.Matching(`;(suspend|resume)Thread`).RequireShare(t, 0.99, chain("viaBrief")+`;(suspend|resume)Thread`)
	}
}

func TestWholeOverSeveralChunks(t *testing.T) {
	for _, depth := range []int{3000, 4000} {
		burning := recordBothWalkers(t, "--", chains(t, "plain"), fmt.Sprint("deep ", depth), "600").Without(collects).Without(bystanders)
		exact := testkit.Folded{}
		for stack, samples := range burning {
			exact[strings.Replace(stack, strings.Repeat(";Main.$wdescend", depth+1), ";descent", 1)] += samples
		}
		exact.RequireShare(t, 0.97, fromMain+inMain+chain("deep")+";descent"+burns)
	}
}

func TestDeeperStackKeepsBothEnds(t *testing.T) {
	all, _ := record(t, "--", chains(t, "plain"), "deep 100000", "700")
	all.RequireComplete(t, 0.99)
	descent := chain("descend")
	all.Matching(`burn`).RequireShare(t, 0.99, fromMain+inMain+chain("deep")+descent+`;\[elided\]`+descent+burns)
}

func TestPlumbingIsShownOnRequest(t *testing.T) {
	for mode, want := range map[string]string{
		"lazy":      chain("lazily") + `;stg_(marked_)?upd_frame_info;`,
		"stm":       `;stg_atomically_frame_info;stg_catch_stm_frame_info;stg_catch_retry_frame_info;`,
		"exception": chain("guarded") + `(;stg_\w*mask\w*)*;stg_catch_frame_info;`,
	} {
		all := recordBothWalkers(t, "--haskell-plumbing", "--", chains(t, "plain"), mode, "300")
		all.Matching(`burn`).RequireShare(t, 0.99, `;stg_stop_thread_info;.*`+want+`.*burn`)
	}
}

func TestSTGStackOfAProfilingBuild(t *testing.T) {
	all := recordBothWalkers(t, "--haskell=stg", "--", chains(t, "prof"), "safe", "500")
	all.Matching(`c_burn`).RequireShare(t, 0.99, fromWorker+inMain+chain("viaSafe")+inC)
	if found := all.Matching(`MAIN\.MAIN`); len(found) > 0 {
		t.Errorf("cost centres are shown:\n%s", found)
	}
}

// The collector's functions are found in the stripped build by what they call, and symbols are the oracle for that.
func TestCollectionStandsApart(t *testing.T) {
	args := []string{"collect", "400", "+RTS", "-N2"}
	named, _ := record(t, append([]string{"--", chains(t, "threaded")}, args...)...)
	named.Matching(`;(GarbageCollect|gcWorkerThread)\b`).RequireShare(t, 1, collects+cFrames+`;(GarbageCollect|gcWorkerThread)\b`)
	named.RequireShare(t, 0.7, collects)
	for _, way := range []string{"stripped", "dynamic"} {
		bare, _ := record(t, append([]string{"--", chains(t, way)}, args...)...)
		bare.RequireShare(t, 0.7, collects)
		bare.RequireComplete(t, 0.99)
	}
	burning, _ := record(t, "--", chains(t, "stripped"), "plain", "400")
	if collecting := burning.Matching(collects); collecting.Total()*20 > burning.Total() {
		t.Errorf("the program's own time is shown as collection:\n%s", collecting)
	}
}

func TestGarbageIsMarked(t *testing.T) {
	for damage, name := range []string{"frames", "chunk header", "cycle of chunks", "thread", "register table"} {
		t.Run(name, func(t *testing.T) {
			all, _ := record(t, "--", chains(t, "plain"), fmt.Sprint("spoil ", damage), "300")
			// Where the registers still lead to the frames, the stack may be whole.
			all.Matching(`c_burn`).RequireShare(t, 1, `(^chains;\[incomplete: [^;]*`+chain("main")+`|`+
				fromMain+chain("main")+`);c_spoil_and_burn;spoil;c_burn`+leaf)
			if name == "frames" || name == "cycle of chunks" {
				all.Matching(`c_burn`).RequireShare(t, 1, `incomplete: bad Haskell stack`)
			}
		})
	}
}

// Each run is of a new file, which is over before much could be loaded for it.
func TestFirstSamples(t *testing.T) {
	const script = `for i in $(seq 25); do mkdir "$1/$i"; cp "$0" "$1/$i"; "$1/$i/chains" "$2" 10; done`
	for _, c := range []struct{ way, mode, want string }{
		{"plain", "plain", fromMain + inMain + burns},
		{"threaded", "safe", fromWorker + inMain + chain("viaSafe") + inC},
		{"prof", "plain", fromMain + `;MAIN\.MAIN;Main\.main` + burns},
	} {
		all, _ := record(t, "--", "sh", "-c", script, chains(t, c.way), t.TempDir(), c.mode)
		all.Matching(`burn`).RequireShare(t, 0.97, c.want)
		all.Matching(`^chains;`).RequireComplete(t, 0.97)
	}
}

func TestSourceLinesInPprof(t *testing.T) {
	for way, functions := range map[string][]string{"lines": {"Main.unexported"}, "prof": {"Main.unexported", "Main.burn"}} {
		places := placesOf(t, chains(t, way), "exposed", "200")
		for _, function := range functions {
			if want := definitionOf(t, strings.TrimPrefix(function, "Main.")); places[function] != want {
				t.Errorf("%s: %s is at %q, want %s", way, function, places[function], want)
			}
		}
	}
}

// definitionOf finds a function of one argument in the source.
func definitionOf(t *testing.T, function string) string {
	t.Helper()
	source, err := os.ReadFile("testdata/Chains.hs")
	before, _, found := strings.Cut(string(source), "\n"+function+" n = ")
	if !found {
		t.Fatal("no definition of", function, err)
	}
	return fmt.Sprint("Chains.hs:", strings.Count(before, "\n")+2)
}
