package code

import (
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// Under a shell no table is loaded ahead, so each program starts in the Go walker. Every later stack goes to both.
func TestBothWalkersFromCold(t *testing.T) {
	t.Setenv("STACKWEAVE_COMPARE_WALKERS", "1")
	signal := ";interrupted;" + glibc.trampoline
	nested := signal + ";outer_handler" + signal + ";spinning_handler;spin"
	build := func(name string, args ...string) string {
		return writeFile(t, filepath.Join(t.TempDir(), name), readFile(t, glibc.build(t, args...)))
	}
	cases := []struct{ program, chain string }{
		{build("shapes", "frames.c"), glibc.toMain + shapes},
		{build("of_1_mb", "frames.c"), glibc.toMain + ";repeat" + within(largeFrames[1:]...)},
		{build("on_heap", "signals.c"), glibc.toMain + ";on_heap" + nested},
		{build("on_higher_stack", "signals.c"), glibc.toMain + ";on_higher_stack" + nested},
		{build("in_memory", "assembly.c", "assembly.S"), glibc.toMain + ";repeat" + within("in_memory", "leaf")},
		{build("on_own_stack", "assembly.c", "assembly.S"), glibc.toMain + ";repeat" + within("on_own_stack", "leaf")},
		{build("library_text", "remapped.c", buildLibrary(t)), glibc.toMain + ";library_text;calls_back;moved;spin"},
		{build("coroutine", "threads.c"), "(__start_context|" + inGlibc + ");spin"},
	}
	command := []string{"sh", "-ec", `for program; do "$program" "${program##*/}"; done`, "sh"}
	for _, c := range cases {
		command = append(command, c.program)
	}
	profile := record(t, command...)
	for _, c := range cases {
		recording{Folded: profile.Matching("^" + filepath.Base(c.program) + ";")}.requireChain(t, c.chain)
	}
	if differ, compared := testkit.WalkersDiffer(t, profile.summary); differ*200 > compared {
		t.Error(profile.summary)
	}
}
