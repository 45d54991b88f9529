// Package golang_test records Go programs whose chains of calls are known.
package golang_test

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	exactShare = 0.97
	stripped   = "-ldflags=-s -w"
)

// chain says that the stacks which match leaf must match whole.
type chain struct{ leaf, whole string }

func record(t *testing.T, chains []chain, command ...string) {
	t.Helper()
	t.Setenv("STACKWEAVE_COMPARE_WALKERS", "1")
	profile, summary := testkit.Record(t, append([]string{"-F", "1999", "--"}, command...)...)
	t.Log(summary)
	profile.RequireComplete(t, 0.99)
	for _, c := range chains {
		profile.Matching(c.leaf).RequireShare(t, exactShare, c.whole)
	}
	if differ, compared := testkit.WalkersDiffer(t, summary); differ > compared/500 {
		t.Errorf("the kernel and Go walk differently: %s", summary)
	}
}

func TestRuntime(t *testing.T) {
	const inMain = `^pure;runtime.goexit;runtime.main;main.main;`
	chains := []chain{
		{`main.burn`, inMain + `main.outer;main.inlined;main.burn($|;)`},
		{`time.now;`, inMain + `main.clock;time.Now;(time.runtimeNow;)?time.now;`},
		{`runtime.callers.func1`, inMain + `main.callers;runtime.Callers;runtime.callers;runtime.systemstack;runtime.callers.func1`},
		{`runtime.copystack`, `^pure;runtime.goexit;(main.grow.\w+;)?main.diver(;main.recurse)+;runtime.morestack;runtime.newstack;runtime.copystack`},
		{`runtime.gosched_m`, `^pure;runtime.mcall;runtime.gosched_m`},
		{`runtime.sigtramp`, inMain + `.*;(runtime.sigreturn\w*|__restore_rt|libc.so.6\+\w+);runtime.sigtramp`},
		{`runtime.sigpanic`, inMain + `main.fault;main.load;runtime.sigpanic`},
	}
	for _, release := range testkit.GoReleases {
		t.Run(release, func(t *testing.T) {
			program := testkit.BuildGo(t, release, "pure", stripped, "testdata/pure/main.go")
			record(t, chains, program, "plain", "clock", "callers", "grow", "yield", "signal", "fault")
		})
	}
}

func TestCgo(t *testing.T) {
	const (
		inMain   = `^mixed;runtime.goexit;runtime.main;main.main;`
		intoGo   = `c_calls_back;goCallback;crosscall2;runtime.cgocallback;(runtime.cgocallbackg1?;)+_cgoexp_\w+;main.goCallback;`
		inThread = `^mixed;[^;]+;[^;]+;c_thread;`
	)
	intoC := func(name string) string {
		return `main._Cfunc_` + name + `;runtime.cgocall;runtime.asmcgocall;_cgo_\w+;`
	}
	callback := `(` + inMain + intoC("c_calls_back") + `|` + inThread + `)` + intoGo
	chains := []chain{
		{`c_outer;.*c_leaf`, inMain + intoC("c_outer") + `c_outer;c_middle;c_leaf`},
		{`main.burn`, callback + `main.burn`},
		{`goCallback;.*c_leaf`, callback + intoC("c_middle") + `c_middle;c_leaf`},
		{`c_thread`, inThread},
	}
	// C functions lose their names, unless the release exports them, and must not be given another's.
	inC := func(names ...string) (pattern string) {
		for _, name := range names {
			pattern += `;(` + name + `|mixed\+0x\w+)`
		}
		return `;runtime.cgocall;runtime.asmcgocall` + pattern + `($|;)`
	}
	strippedChains := []chain{
		{`_Cfunc_c_outer`, inMain + `main._Cfunc_c_outer` + inC(`_cgo_\w+`, "c_outer", "c_middle", "c_leaf")},
		{`main.main;.*main.burn`, inC(`_cgo_\w+`, "c_calls_back", "goCallback") + `crosscall2;runtime.cgocallback;`},
	}
	const source = "testdata/mixed/main.go"
	for _, release := range testkit.GoReleases {
		t.Run(release, func(t *testing.T) { record(t, chains, testkit.BuildGo(t, release, "mixed", source)) })
		t.Run(release+" stripped PIE", func(t *testing.T) {
			record(t, strippedChains, testkit.BuildGo(t, release, "mixed", "-buildmode=pie", stripped+" -linkmode=external", source))
		})
	}
}

// In a library the running goroutine is not in the thread's first variable.
func TestLibraryInAProgramOfC(t *testing.T) {
	library := testkit.BuildGo(t, "go", "libwork.so", "-buildmode=c-shared", stripped, "testdata/library/main.go")
	const inWork = `^host;_start;[^;]+;[^;]+;main;Work;crosscall2;runtime.cgocallback;.*;main.Work;`
	record(t, []chain{
		{`runtime.callers.func1`, inWork + `runtime.Callers;runtime.callers;runtime.systemstack;runtime.callers.func1`},
		{`runtime.copystack`, `^host;runtime.goexit;main.Work.func1(;main.recurse)+;runtime.morestack;runtime.newstack;`},
	}, testkit.Build(t, "host", "gcc", "-O2", "testdata/host.c", library))
}
