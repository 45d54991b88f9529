package v8_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// tsc returns the arguments that have the TypeScript compiler translate ledger.ts into a directory.
func tsc(t *testing.T, directory string, flags ...string) []string {
	t.Helper()
	program := testkit.Need(t, filepath.Join(testkit.Cache(t), "bin", "tsc"))
	return append([]string{program, "--target", "es2020", "--lib", "es5", "--outDir", directory, "testdata/ledger.ts"}, flags...)
}

func (n node) recordSamples(t *testing.T, flags []string, args ...string) []sample {
	t.Helper()
	output := filepath.Join(t.TempDir(), "out.pb.gz")
	_, summary := testkit.Run(t, testkit.Stackweave(t), slices.Concat([]string{"record", "-o", output}, flags, []string{"--", string(n)}, args)...)
	t.Log(summary)
	return readSamples(t, output)
}

func TestAgreesWithStackTraces(t *testing.T) { testOwnWord(t, inPath(t)) }

// The stacks that the kernel takes must be those that V8 tells, function by function and line by line, in all tiers.
func testOwnWord(t *testing.T, n node) {
	log := filepath.Join(t.TempDir(), "stops")
	t.Setenv("STOPS", log)
	// The stacks are kept by their functions alone.
	taken := map[string][]string{}
	args := append([]string{"--require", "./testdata/stops.js"}, tsc(t, t.TempDir())...)
	for _, s := range n.recordSamples(t, []string{"-e", "syscalls:sys_enter_getuid"}, args...) {
		var places []string
		for _, line := range s.lines {
			if file := path.Base(line.Function.Filename); file != "stops.js" {
				places = append(places, fmt.Sprint(file, ":", line.Function.StartLine, ":", line.Line))
			} else if line.Function.Name == "stop (stops.js)" {
				stack := strings.Join(places, ";")
				functions := lineOfCall.ReplaceAllString(stack, "$1")
				taken[functions] = append(taken[functions], stack)
			}
		}
	}
	text, _ := os.ReadFile(log)
	told := strings.Split(string(text), "\n")
	var stacks, frames, lines int
	for _, stack := range told {
		best := -1
		for _, other := range taken[lineOfCall.ReplaceAllString(stack, "$1")] {
			best = max(best, equalPlaces(stack, other))
		}
		if best < 0 {
			t.Logf("told but not taken: %s", stack)
			continue
		}
		stacks, frames, lines = stacks+1, frames+strings.Count(stack, ";")+1, lines+best
	}
	// Maglev's own record of some calls has the line of the loop around them.
	t.Logf("%d of %d stacks have the same functions, and %d of their %d frames the same line", stacks, len(told), lines, frames)
	if len(told) < 50 || stacks < len(told)*95/100 || lines < frames*95/100 {
		t.Error("too few")
	}
}

var lineOfCall = regexp.MustCompile(`:\d+(;|$)`)

func equalPlaces(a, b string) (count int) {
	others := strings.Split(b, ";")
	for i, place := range strings.Split(a, ";") {
		if place == others[i] {
			count++
		}
	}
	return count
}

// shares has, for each function by its file and first line, the share of the stacks with JavaScript that hold it.
type shares struct {
	of    map[string]float64
	total float64
}

func (s *shares) add(functions []string, count float64) {
	if len(functions) > 0 {
		s.total += count
	}
	for _, function := range slices.Compact(slices.Sorted(slices.Values(functions))) {
		s.of[function] += count
	}
}

func readCPUProfile(t *testing.T, file string) shares {
	t.Helper()
	var profile struct {
		Nodes []struct {
			ID, HitCount int
			Children     []int
			CallFrame    struct {
				URL        string
				LineNumber int
			}
		}
	}
	data, _ := os.ReadFile(file)
	if err := json.Unmarshal(data, &profile); err != nil {
		t.Fatal(err)
	}
	theirs, callers := shares{of: map[string]float64{}}, map[int][]string{}
	for _, node := range profile.Nodes { // a node comes before its children
		stack := slices.Clone(callers[node.ID])
		if frame := node.CallFrame; frame.URL != "" {
			stack = append(stack, fmt.Sprint(path.Base(frame.URL), ":", frame.LineNumber+1))
		}
		theirs.add(stack, float64(node.HitCount))
		for _, child := range node.Children {
			callers[child] = stack
		}
	}
	return theirs
}

func TestAgreesWithCPUProf(t *testing.T) { testCPUProf(t, inPath(t)) }

// Both profilers watch the same run. V8's own goes by the clock on the wall, so the margin is wide.
func testCPUProf(t *testing.T, n node) {
	for name, args := range map[string][]string{"tsc": tsc(t, t.TempDir()), "server": {"testdata/server.js", "1.5"}} {
		t.Run(name, func(t *testing.T) {
			directory, ours := t.TempDir(), shares{of: map[string]float64{}}
			args = append([]string{"--require", "./testdata/title.js", "--cpu-prof", "--cpu-prof-dir", directory, "--cpu-prof-name", "own"}, args...)
			for _, s := range n.recordSamples(t, []string{"-F", "997"}, args...) {
				var functions []string
				for _, line := range s.lines {
					functions = append(functions, fmt.Sprint(path.Base(line.Function.Filename), ":", line.Function.StartLine))
				}
				// V8 keeps the collector's time apart.
				if s.process == "watched" && !s.isCollecting {
					ours.add(functions, float64(s.count))
				}
			}
			theirs, compared, sum := readCPUProfile(t, filepath.Join(directory, "own")), 0, 0.0
			both := maps.Clone(ours.of)
			maps.Copy(both, theirs.of)
			delete(both, "node:1") // Node's bootstrap, which runs before the process has its title
			for function := range both {
				if a, b := ours.of[function]/ours.total, theirs.of[function]/theirs.total; max(a, b) > 0.1 {
					if compared, sum = compared+1, sum+math.Abs(a-b); math.Abs(a-b) > 0.3 || min(a, b) == 0 {
						t.Errorf("%s has %.0f%% here and %.0f%% there", function, 100*a, 100*b)
					}
				}
			}
			t.Logf("%d functions with over 10%% differ by %.1f points on average", compared, 100*sum/float64(compared))
			if compared < 5 || sum/float64(compared) > 0.12 {
				t.Error("the profiles do not agree")
			}
		})
	}
}

func hottestLine(samples []sample, function string) (file string, line int64) {
	counts := map[int64]int64{}
	for _, s := range samples {
		if last := len(s.lines) - 1; last >= 0 && s.lines[last].Function.Name == function {
			file = s.lines[last].Function.Filename
			if counts[s.lines[last].Line] += s.count; counts[s.lines[last].Line] > counts[line] {
				line = s.lines[last].Line
			}
		}
	}
	return file, line
}

func TestSourceMaps(t *testing.T) {
	n, directory := inPath(t), t.TempDir()
	testkit.Run(t, string(n), tsc(t, directory, "--sourceMap", "--noCheck")...)
	original, _ := filepath.Abs("testdata/ledger.ts")
	script := filepath.Join(directory, "ledger.js")
	if file, line := hottestLine(n.recordSamples(t, []string{"-F", "997"}, script), "Ledger.post (ledger.ts)"); file != original || line != 10 {
		t.Errorf("the hottest line is %s:%d", file, line)
	}

	// The map is one that root alone can read, and the process is another user's.
	for file, mode := range map[string]os.FileMode{filepath.Dir(directory): 0o755, directory: 0o755, script: 0o644, script + ".map": 0o600} {
		if err := os.Chmod(file, mode); err != nil {
			t.Fatal(err)
		}
	}
	profile, _ := n.record(t, nil, "-e", `process.setgroups([]); process.setgid(65534); process.setuid(65534); require(process.argv[1])`, script)
	profile.Matching(`Ledger\.post`).RequireShare(t, 1, `;audit \(ledger\.js\);Ledger\.post \(ledger\.js\)`)
}
