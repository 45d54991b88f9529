package code

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// recordCold has a shell start the program, so that its table is not loaded ahead and its first samples are handed over.
func recordCold(t *testing.T, command ...string) recording {
	t.Helper()
	profile := record(t, append([]string{"sh", "-c", `exec "$@"`, "sh"}, command...)...)
	profile.Folded = profile.Matching(";spin")
	return profile
}

func TestCallersOnAnotherStack(t *testing.T) {
	t.Parallel()
	program := glibc.build(t, "switches.c")
	chain := glibc.toMain + ";by_link;linked;task;spin"
	record(t, program, "by_link").requireChain(t, chain).requireWalkedInKernel(t)
	record(t, program, "by_two_links").requireChain(t, glibc.toMain+";by_two_links;linked;inner;linked_twice;task;spin").
		requireWalkedInKernel(t)
	recordCold(t, program, "by_link").RequireShare(t, 1, chain)
}

func TestFibers(t *testing.T) {
	t.Parallel()
	program := glibc.build(t, "switches.c")
	record(t, program, "fiber").requireChain(t, "plants;task;spin")
	record(t, program, "fiber_with_cfi").requireChain(t, "plants_with_cfi;task;spin")
	for _, corrupt := range []string{"to_unreferenced_exit", "to_code_that_goes_on", "to_function"} {
		record(t, program, corrupt).Matching(";spin").RequireShare(t, 1, `^program;\[incomplete`)
	}
}

func TestBoostContext(t *testing.T) {
	t.Parallel()
	program := testkit.Build(t, "program", "g++", "-O2", "-DNANOSECONDS=400000000", "testdata/fibers.cc", "-lboost_context")
	const toFiber = `make_fcontext;[^;]*fiber_entry[^;]*(;[^;]+)*`
	record(t, program).Matching(";spin").RequireShare(t, exactShare, "^program;"+toFiber+";works;spin")
	switching := record(t, program, "switches").requireSeen(t, "jump_fcontext")
	// Each instruction of the switch has its rule derived from a sample that may lack the other stack.
	switching.Without(`stack copy ended`).RequireShare(t, exactShare, "^program;("+toFiber+";switches|"+glibc.toMain+")")
	switching.RequireComplete(t, 0.7)
}

func TestReturnProbes(t *testing.T) {
	t.Parallel()
	program := glibc.build(t, "return_probes.c")
	for name, chain := range map[string]string{
		"nested":        ";outer;middle;serve;spin",
		"tail_call":     ";serve;spin",
		"after_longjmp": ";leaves_a_call;spin",
	} {
		t.Run(name, func(t *testing.T) {
			chain = glibc.toMain + ";" + name + chain
			record(t, program, name).Matching(";spin").RequireShare(t, 1, chain)
			recordCold(t, program, name).RequireShare(t, 1, chain)
		})
	}
	t.Run("often", func(t *testing.T) {
		profile := record(t, program, "often").requireSeen(t, "often;repeat;brief")
		// For a moment the kernel has taken the address off the stack, and has yet to list it.
		profile.RequireComplete(t, 0.7)
		profile.Matching(`;brief`).Without(`incomplete: return probe`).RequireShare(t, exactShare, glibc.toMain+";often;repeat;brief")
	})
	t.Run("asleep", func(t *testing.T) {
		pid := testkit.Start(t, program, "asleep").Process.Pid
		testkit.Eventually(t, "the program pauses", func() bool {
			call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))
			return strings.HasPrefix(string(call), "34 ")
		})
		profile, _ := testkit.Record(t, "-e", "off-cpu", "-d", "200ms", "-p", strconv.Itoa(pid))
		profile.RequireShare(t, 1, glibc.toMain+";asleep;waits")
	})
}
