package record_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestAHundredShortProcessesOfDistinctFiles(t *testing.T) {
	program := chain(t, "chain")
	script := fmt.Sprintf(`for i in $(seq 100); do cp %[1]s %[1]s-$i; %[1]s-$i 10; done`, program)
	profile := record(t, "sh", "-c", script)
	profile.RequireComplete(t, 0.99)
	burning(profile.Matching(`^chain-`)).RequireShare(t, exactShare, `^chain-\d+`+toMain+`work;burn(;|$)`)
}

func TestExecChainOfProgramsAtOneAddress(t *testing.T) {
	first := chain(t, "first", "-no-pie", "-DNAME=in_first", "-DFRAME=200")
	second := chain(t, "second", "-no-pie", "-DNAME=in_second", "-DFRAME=900")
	profile := burning(record(t, first, "150", second, "150", first, "150", second, "150"))
	profile.Matching(`^first`).RequireShare(t, exactShare, toMain+`in_first;burn`)
	profile.Matching(`^second`).RequireShare(t, exactShare, toMain+`in_second;burn`)
}

func TestAwkwardProcesses(t *testing.T) {
	program, other, loaded := cases(t), chain(t, "chain"), library(t, "in_first", "200")
	for _, c := range []struct {
		command []string
		want    string
	}{
		{[]string{"leader-exits"}, `^cases` + toThread + `worker;burn`},
		{[]string{"thread-execs", other, "400"}, `^chain` + toMain + `work;burn`},
		{[]string{"forks"}, `^cases` + toMain + `worker;burn`},
		{[]string{"memfd", other, "400"}, toMain + `work;burn`},
		{[]string{"many-mappings", loaded}, `^cases` + toMain + `call;in_first;burn`},
	} {
		t.Run(c.command[0], func(t *testing.T) {
			// Behind a shell, nothing is loaded ahead for the program.
			burning(record(t, append([]string{"sh", "-c", `exec "$@"`, "sh", program}, c.command...)...)).RequireShare(t, exactShare, c.want)
		})
	}
}

// Where the frames are alike, a stale mapping would not make the walk fail, and only the names show it.
func TestLibrariesTakingTurnsAtOneAddress(t *testing.T) {
	for _, secondFrame := range []string{"900", "200"} {
		profile := burning(record(t, cases(t), "take-turns", library(t, "in_first", "200"), library(t, "in_second", secondFrame)))
		profile.RequireShare(t, exactShare, `^cases`+toMain+`take_turns;call;in_(first|second);burn`)
		profile.RequireShare(t, 0.4, `in_first`)
		profile.RequireShare(t, 0.4, `in_second`)
	}
}

func TestLibraryThatIsNoLongerAtItsPath(t *testing.T) {
	program, other := cases(t), library(t, "in_second", "900")
	for name, script := range map[string]string{
		"deleted": "rm %s", "replaced": "cp " + other + " %[1]s.new; mv %[1]s.new %[1]s", "fifo": "rm %[1]s; mkfifo %[1]s",
	} {
		t.Run(name, func(t *testing.T) {
			loaded := library(t, "in_first", "200")
			burning(record(t, program, "loads-then-runs", loaded, fmt.Sprintf(script, loaded))).RequireShare(t, exactShare, toMain+`call;in_first;burn`)
		})
	}
}

func TestProgramOverwrittenInPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "program")
	run := func(flags ...string) testkit.Folded {
		first, second := chain(t, "first", append(flags, "-DNAME=in_first")...), chain(t, "second", append(flags, "-DNAME=in_second", "-DFRAME=900")...)
		return record(t, "sh", "-c", fmt.Sprintf("cp %[1]s %[3]s; %[3]s 300; cp %[2]s %[3]s; %[3]s 300", first, second, path)).Matching(`^program`)
	}
	small := burning(run())
	small.RequireShare(t, 0.45, toMain+`in_first;burn`)
	small.RequireShare(t, 0.45, toMain+`in_second;burn`)
	// A large one is not held in memory, so the first has lost its names. It must not be given the second's.
	large := run("-static")
	large.RequireShare(t, 0.45, `in_second;burn`)
	large.RequireShare(t, 0.45, `in_first;burn|^program(;program\+0x\w+)+(;.*_\[k\]|;[^;]*vdso.*)?$`)
}

func TestMoreFilesThanDescriptors(t *testing.T) {
	testkit.NeedRoot(t)
	program, output := chain(t, "chain"), filepath.Join(t.TempDir(), "x.folded")
	// A file that is not new is held by its descriptor.
	script := fmt.Sprintf(`for i in $(seq 500); do cp %[1]s %[1]s-$i; touch -d @1 %[1]s-$i; %[1]s-$i 5; done`, program)
	// What is spare of the limit must last while room is made, which takes longer on a busy machine.
	testkit.Run(t, "prlimit", fmt.Sprintf("--nofile=%d", 300+runtime.NumCPU()), testkit.Stackweave(t), "record", "-F", "999", "-o", output, "--", "sh", "-c", script)
	burning(testkit.ReadFolded(t, output).Matching(`^chain-`)).RequireShare(t, exactShare, toMain+`work;burn(;|$)`)
}
