package dump_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// The programs are those that the collector is tested with, but they go on until they are stopped.
func TestUnusualCallers(t *testing.T) {
	t.Parallel()
	testkit.NeedRoot(t)
	for _, c := range []struct {
		source, name string
		callers      []string
	}{
		{"switches.c", "by_two_links", []string{"task", "linked_twice", "inner", "linked", "by_two_links", "main"}},
		{"switches.c", "fiber", []string{"task", "plants"}},
		{"return_probes.c", "nested", []string{"serve", "middle", "outer", "nested", "main"}},
		{"return_probes.c", "after_longjmp", []string{"leaves_a_call", "after_longjmp", "main"}},
		{"vectors.c", "multiplies", []string{"kernel", "multiplies", "main"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			program := testkit.Build(t, "program", "gcc", "-O2", "-DNANOSECONDS=600000000000", "../code/testdata/"+c.source)
			pid := strconv.Itoa(testkit.Start(t, program, c.name).Process.Pid)
			var got thread
			testkit.Eventually(t, "the program is at work", func() bool {
				if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%s/stat", pid)); len(stat) == 0 || strings.Fields(string(stat))[13] == "0" {
					return false
				}
				got = dump(t, "-p", pid).Processes[0].Threads[0]
				return slices.Contains(got.functions(), c.callers[0])
			})
			if !got.Complete || !got.calls(c.callers...) {
				t.Errorf("got %v (%s), want %v", got.functions(), got.Incomplete, c.callers)
			}
		})
	}
}
