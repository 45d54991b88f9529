// Package interpreters_test holds the stacks of PHP and Perl against chains that are known, and against each
// language's own backtrace.
package interpreters_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// script is the command that runs chains.php or chains.pl, less the name of the case.
type script []string

// chain is a case, and what its stacks must show after the process's name. In want, a name in backquotes is a function
// of the script, and "…" is any frames that are not.
type chain struct{ name, want string }

var quoted = regexp.MustCompile("`[^`]+`")

func (c chain) pattern() string {
	want := quoted.ReplaceAllStringFunc(c.want, func(name string) string {
		return ";" + regexp.QuoteMeta(strings.Trim(name, "`")) + ` \(chains\.\w+\)`
	})
	return `^[^;]+` + strings.ReplaceAll(want+"…$", "…", `(;[^;(]+)*`)
}

// requireChains goes through a shell, so that nothing is known of the interpreter ahead. Most of each case's time is
// under the pattern's last function, and those samples must show the whole chain.
func (s script) requireChains(t *testing.T, chains []chain) {
	t.Helper()
	testkit.NeedRoot(t)
	for _, c := range chains {
		t.Run(c.name, func(t *testing.T) {
			recorded, _ := testkit.Record(t, slices.Concat([]string{"-F", "997", "--", "sh", "-c", `exec "$@"`, "sh"}, s, []string{c.name, t.TempDir()})...)
			recorded.RequireComplete(t, 0.99)
			const busy = `;(main::)?spin \(|;sha1;`
			recorded.RequireShare(t, 0.5, busy)
			recorded.Matching(busy).RequireShare(t, 0.97, c.pattern())
			if c.name == "churn" {
				if wrong := recorded.Matching(`even.*odd|odd.*even`); len(wrong) > 0 {
					t.Errorf("a dead function's name: %v", wrong)
				}
			}
		})
	}
}

// requireDump wants the case "hang" to be dumped alike from the process and from its core.
func (s script) requireDump(t *testing.T, want string) {
	t.Helper()
	testkit.NeedRoot(t)
	cmd := testkit.Command(t, s[0], slices.Concat(s[1:], []string{"hang"})...)
	testkit.StartReady(t, cmd)
	pid := strconv.Itoa(cmd.Process.Pid)
	var live string
	testkit.Eventually(t, "the script sleeps", func() bool {
		live, _ = testkit.Run(t, testkit.Stackweave(t), "dump", "-p", pid)
		return strings.Contains(live, "nanosleep")
	})
	dead, _ := testkit.Run(t, testkit.Stackweave(t), "dump", "--core", testkit.Gcore(t, pid))
	for _, text := range []string{live, dead} {
		if !regexp.MustCompile(want).MatchString(text) || strings.Contains(text, "incomplete") {
			t.Errorf("want %s in:\n%s", want, text)
		}
	}
}

// requireOwnWord runs a command whose function stop logs its callers to $STOPS and then calls getppid. The stacks that
// the kernel takes there must have the logged functions, and a share of them every line too.
func requireOwnWord(t *testing.T, withLines float64, command ...string) {
	t.Helper()
	testkit.NeedRoot(t)
	log, output := filepath.Join(t.TempDir(), "stops"), filepath.Join(t.TempDir(), "out.pb.gz")
	testkit.Run(t, testkit.Stackweave(t), append([]string{"record", "-e", testkit.StopEvent, "-o", output, "--", "env", "STOPS=" + log}, command...)...)
	told, taken := testkit.ReadStops(t, log), stacksBelowStop(t, output)
	taken.RequireTold(t, told, 20, withLines, nil)
	line, functions := regexp.MustCompile(`:\d+`), testkit.Folded{}
	withoutLines := func(stack string) string { return line.ReplaceAllString(stack, "") }
	for stack, count := range taken {
		functions[withoutLines(stack)] += count
	}
	functions.RequireTold(t, told, 20, 0.97, withoutLines)
}

// stacksBelowStop counts the script frames under the function stop, spelt as its log spells them.
func stacksBelowStop(t *testing.T, path string) testkit.Folded {
	t.Helper()
	parsed := testkit.ReadPprof(t, path)
	stacks := testkit.Folded{}
	for _, sample := range parsed.Sample {
		var names, calls []string
		for _, location := range slices.Backward(sample.Location) {
			if location.Address != 0 || len(location.Line) != 1 {
				continue
			}
			name, line := location.Line[0].Function.SystemName, location.Line[0].Line
			if name == "stop" || name == "Stops::stop" {
				stacks[strings.Join(calls, ";")] += sample.Value[0]
				break
			}
			// To caller(), a sort's block is part of its sub.
			if last := len(names) - 1; name == "<sort>" {
				name, names, calls = names[last], names[:last], calls[:last]
			}
			names, calls = append(names, name), append(calls, fmt.Sprint(name, ":", line))
		}
	}
	return stacks
}
