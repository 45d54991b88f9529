// Package compatibility holds this tree against the last release, which it takes from git's history.
package compatibility

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	release = "096171721aff5c4d868f2cdd01b66e74b05eca0d"
	module  = "github.com/stackweave/stackweave"
	top     = "../.."
)

func TestNothingOfTheLastReleaseIsGone(t *testing.T) {
	if testkit.Command(t, "git", "cat-file", "-e", release).Run() != nil {
		testkit.Skip(t, "the commit %s is not here: run git fetch --unshallow", release)
	}
	old, archive := t.TempDir(), filepath.Join(t.TempDir(), "release.tar")
	testkit.Run(t, "git", "-C", top, "archive", "-o", archive, release)
	testkit.Run(t, "tar", "-xf", archive, "-C", old)
	t.Run("Go names", func(t *testing.T) { compareNames(t, old) })
	t.Run("commands and flags", func(t *testing.T) {
		testkit.Run(t, "go", "-C", old, "build", "-ldflags=-s", "-o", "released", "./cmd/stackweave")
		compareCommand(t, filepath.Join(old, "released"), testkit.Stackweave(t), nil)
	})
}

func compareNames(t *testing.T, old string) {
	cache, _ := filepath.Abs(testkit.Cache(t))
	apidiff, api := testkit.Need(t, filepath.Join(cache, "bin", "apidiff")), filepath.Join(t.TempDir(), "api")
	testkit.Run(t, "env", "-C", old, apidiff, "-m", "-w", api, module)
	if exported, _ := os.ReadFile(api); !strings.Contains(string(exported), "userspace/stack") {
		t.Fatal("the release's names were not read")
	}
	if breaks, _ := testkit.Run(t, "env", "-C", top, apidiff, "-m", "-incompatible", api, module); breaks != "" {
		t.Errorf("programs written against %.7s would break:\n%s", release, breaks)
	}
}

var (
	commandsInHelp = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
	flagInHelp     = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[\w-]+) `)
	usageInHelp    = regexp.MustCompile(`Usage:\n  stackweave((?: [a-z]+)*)`)
)

// compareCommand takes the flags and subcommands from the old help, and tries them, since the new help may hide some.
// With --help nothing runs, but a flag that is unknown or lacks its value is still refused.
func compareCommand(t *testing.T, old, current string, command []string) {
	ask := func(program string, flag ...string) (string, error) {
		output, err := testkit.Command(t, program, append(append(command[:len(command):len(command)], "--help"), flag...)...).CombinedOutput()
		return string(output), err
	}
	help, _ := ask(old)
	flags := flagInHelp.FindAllStringSubmatch(help, -1)
	if len(flags) == 0 {
		t.Fatalf("no flags in:\n%s", help)
	}
	now, _ := ask(current)
	if usage := usageInHelp.FindStringSubmatch(now); usage == nil || strings.TrimSpace(usage[1]) != strings.Join(command, " ") {
		t.Errorf("the command %s is gone", command)
		return
	}
	for _, match := range flags {
		for _, flag := range strings.Fields(match[1] + " " + match[2]) {
			_, oldErr := ask(old, flag)
			said, err := ask(current, flag)
			if needsValue := err != nil && strings.Contains(said, "needs an argument"); needsValue != (oldErr != nil) || err != nil && !needsValue {
				t.Errorf("%s %s is gone, or differs in whether it takes a value: %.100s", command, flag, said)
			}
		}
	}
	var subcommands []string
	if command == nil {
		subcommands = []string{"manual"} // which the help hides
	}
	if list := commandsInHelp.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			subcommands = append(subcommands, strings.Fields(line)[0])
		}
	}
	for _, name := range subcommands {
		compareCommand(t, old, current, append(command[:len(command):len(command)], name))
	}
}
