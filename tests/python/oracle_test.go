package python_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// requireOwnWord runs a program under stops.py. The stacks that the kernel takes must be those that the interpreter
// tells, function by function and line by line. meanwhile may be nil.
func requireOwnWord(t *testing.T, p python, meanwhile func(), args ...string) {
	t.Helper()
	log, output := filepath.Join(t.TempDir(), "stops"), filepath.Join(t.TempDir(), "out.pb.gz")
	record := testkit.Command(t, testkit.Stackweave(t), append([]string{
		"record", "-e", testkit.StopEvent, "-o", output, "--", p.path, "testdata/stops.py", log,
	}, args...)...)
	var printed strings.Builder
	record.Stderr = &printed
	if err := record.Start(); err != nil {
		t.Fatal(err)
	}
	if meanwhile != nil {
		meanwhile()
	}
	if err := record.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &printed)
	}
	taken := stacksBelowStop(t, output)
	spell, spelt := withoutLostLines(taken), testkit.Folded{}
	for stack, count := range taken {
		spelt[spell(stack)] += count
	}
	spelt.RequireTold(t, testkit.ReadStops(t, log), 20, 0.99, spell)
}

// withoutLostLines returns a function that takes the later lines from those modules for which a stack has none. The end
// of a long module's line table may be freed before it is read. Any other line must be right.
func withoutLostLines(taken testkit.Folded) func(string) string {
	module, lost := regexp.MustCompile(`(<module> \([^)]*\)):(\d+)`), map[string]bool{}
	for stack := range taken {
		for _, match := range module.FindAllStringSubmatch(stack, -1) {
			lost[match[1]] = lost[match[1]] || match[2] == "0"
		}
	}
	return func(stack string) string {
		return module.ReplaceAllStringFunc(stack, func(call string) string {
			if match := module.FindStringSubmatch(call); lost[match[1]] && len(match[2]) > len("99") {
				return match[1] + ":0"
			}
			return call
		})
	}
}

// stacksBelowStop counts the Python frames under the handler in stops.py, spelt as that spells them.
func stacksBelowStop(t *testing.T, path string) testkit.Folded {
	t.Helper()
	parsed := testkit.ReadPprof(t, path)
	stacks := testkit.Folded{}
	for _, sample := range parsed.Sample {
		var calls []string
		for _, location := range slices.Backward(sample.Location) {
			if len(location.Line) == 1 && strings.HasSuffix(location.Line[0].Function.Name, ")") {
				calls = append(calls, fmt.Sprint(location.Line[0].Function.Name, ":", location.Line[0].Line))
			}
		}
		if last := len(calls) - 1; last >= 0 && strings.HasPrefix(calls[last], "stop (stops.py)") {
			stacks[strings.Join(calls[:last], ";")] += sample.Value[0]
		}
	}
	return stacks
}

func TestAgreesWithTheInterpreter(t *testing.T) { testOwnWord(t, debian(t)) }

// The standard library is a large program with imports, generators, decorators and callbacks.
func testOwnWord(t *testing.T, p python) {
	const source = `
import argparse, ast, asyncio, difflib, email.message, inspect, pydoc, time, unittest
while time.process_time() < 1:
    pydoc.render_doc(asyncio.base_events)
    text = inspect.getsource(argparse.HelpFormatter)
    list(difflib.ndiff(text.splitlines()[:60], ast.unparse(ast.parse(text)).splitlines()[:60]))
`
	requireOwnWord(t, p, nil, testkit.TempFile(t, "library.py", source))
}
