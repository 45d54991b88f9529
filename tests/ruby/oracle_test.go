package ruby_test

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

func TestAgreesWithTheInterpreter(t *testing.T) { testOwnWord(t, debian(t)) }

// testOwnWord holds the stacks that the kernel takes of a Rack service against those that the service tells.
func testOwnWord(t *testing.T, r ruby) {
	log, output := filepath.Join(t.TempDir(), "stops"), filepath.Join(t.TempDir(), "out.pb.gz")
	// Debian's rack and webrick, for a Ruby from anywhere.
	gems, _ := filepath.Glob("/usr/share/rubygems-integration/all/gems/[rw][ae][cb][kr]*/lib")
	t.Setenv("RUBYLIB", strings.Join(gems, ":"))
	testkit.Run(t, testkit.Stackweave(t), "record", "-e", testkit.StopEvent, "-o", output, "--", r.command[0], "testdata/service.rb", log)
	spell := func(line string) string { return r.comparable(strings.Split(line, "\t")) }
	r.stacksBelowStop(t, output).RequireTold(t, testkit.ReadStops(t, log), 50, 0.98, spell)
}

var scriptName = regexp.MustCompile(`^(.*) \([^()]*(\(.*\))?\)$`)

// comparable joins calls such as "farm.rb:3 Farm#plough". A backtrace names classes from Ruby 3.4 on, and from then on
// it folds a rescue or ensure clause into its method, and hides how built-in methods that are written in Ruby work.
func (r ruby) comparable(calls []string) string {
	var kept []string
	for _, call := range calls {
		place, label, _ := strings.Cut(call, " ")
		if r.version < "3.4" {
			label = className.ReplaceAllString(label, "")
		} else if strings.HasPrefix(label, "rescue in ") || strings.HasPrefix(label, "ensure in ") {
			_, label, _ = strings.Cut(kept[len(kept)-1], " ")
			kept = kept[:len(kept)-1]
		} else if strings.Contains(place, ">:") && len(kept) > 0 {
			place, _, _ = strings.Cut(kept[len(kept)-1], " ")
		}
		kept = append(kept, place+" "+label)
	}
	return strings.Join(slices.Compact(kept), ";")
}

// stacksBelowStop spells the stacks as service.rb does. There a C function has the place of its caller.
func (r ruby) stacksBelowStop(t *testing.T, path string) testkit.Folded {
	t.Helper()
	parsed := testkit.ReadPprof(t, path)
	stacks := testkit.Folded{}
	for _, sample := range parsed.Sample {
		var calls []string
		place := ""
		for _, location := range slices.Backward(sample.Location) {
			if len(location.Line) != 1 || location.Address != 0 {
				continue
			}
			function, label := location.Line[0].Function, location.Line[0].Function.Name
			if found := scriptName.FindStringSubmatch(label); found != nil {
				label, place = found[1], fmt.Sprint(filepath.Base(function.Filename), ":", location.Line[0].Line)
			}
			if place != "" {
				calls = append(calls, place+" "+label)
			}
		}
		// The last two are the stop's block and Process.ppid.
		stacks[r.comparable(calls[:max(0, len(calls)-2)])] += sample.Value[0]
	}
	return stacks
}

func TestSleepingThreads(t *testing.T) { testSleepers(t, debian(t)) }

// testSleepers needs the walk in Go, for dump and for threads that were asleep before a recording began.
func testSleepers(t *testing.T, r ruby) {
	cmd := testkit.Command(t, r.command[0], r.with("testdata/chains.rb", "stuck")[1:]...)
	input, _ := cmd.StdinPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = input.Close(), cmd.Wait() }()
	pid, text := strconv.Itoa(cmd.Process.Pid), ""
	testkit.Eventually(t, "the main thread reads", func() bool {
		text, _ = testkit.Run(t, testkit.Stackweave(t), "dump", "-p", pid)
		return regexp.MustCompile(`[ #]read\b.*\n.*stuck_case \(`).MatchString(text)
	})
	if !regexp.MustCompile(`synchronize.*\n.*block in (Object#)?stuck_case \(chains\.rb\).*chains\.rb:\d+`).MatchString(text) {
		t.Errorf("no thread waits for the lock:\n%s", text)
	}
	waits, _ := testkit.Record(t, "-e", "off-cpu", "-d", "300ms", "-p", pid)
	waits.RequireShare(t, 0.2, r.calls("<main>", "Object#stuck_case", "IO#read!"))
	waits.RequireShare(t, 0.2, r.calls("block in Object#stuck_case", "Thread::Mutex#synchronize!"))
}
