package collector_test

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/stack"
)

// shell is a recorded shell that runs one command at a time.
type shell struct {
	*collector.Collector
	input  io.Writer
	output *bufio.Scanner
}

func startShell(t *testing.T, options collector.Options) shell {
	t.Helper()
	testkit.NeedRoot(t)
	options.Command, options.Frequency = testkit.Command(t, "sh"), 999
	input, _ := options.Command.StdinPipe()
	output, _ := options.Command.StdoutPipe()
	c, err := collector.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = input.Close()
		_ = options.Command.Wait()
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return shell{c, input, bufio.NewScanner(output)}
}

func (s shell) run(format string, args ...any) {
	_, _ = fmt.Fprintf(s.input, format+"; echo\n", args...)
	s.output.Scan()
}

// burner builds a program that burns as many milliseconds of CPU as its argument says.
func burner(t *testing.T, name string, flags ...string) string {
	return testkit.Build(t, name, "gcc", append(flags, "-O2", "../../tests/record/testdata/chain.c")...)
}

func folded(profile *stack.Profile) testkit.Folded {
	lines := testkit.Folded{}
	for _, sample := range profile.Samples {
		names := []string{sample.Process}
		for _, location := range slices.Backward(sample.Stack) {
			names = append(names, location.Name(location.Depth()-1))
		}
		lines[strings.Join(names, ";")] += sample.Values[0]
	}
	return lines
}

func TestTheExampleProfilesItsCommand(t *testing.T) {
	testkit.NeedRoot(t)
	output, err := os.Create(filepath.Join(t.TempDir(), "x.folded"))
	if err != nil {
		t.Fatal(err)
	}
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = output
	Example()
	testkit.ReadFolded(t, output.Name()).RequireShare(t, 0.97, `^(sh|seq|sort);[^\[]`)
}

// runWhileFlushing returns the sum of profiles that are taken a millisecond apart, and stops the recording.
func (s shell) runWhileFlushing(format string, args ...any) testkit.Folded {
	all, done := testkit.Folded{}, make(chan struct{})
	flush := func() {
		for line, value := range folded(s.Flush()) {
			all[line] += value
		}
	}
	var flushing sync.WaitGroup
	flushing.Go(func() {
		for ; ; flush() {
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
	s.run(format, args...)
	close(done)
	flushing.Wait()
	_ = s.Stop()
	flush()
	return all
}

func TestFlushesAtAnyTimeLoseAndRepeatNothing(t *testing.T) {
	s := startShell(t, collector.Options{})
	all := s.runWhileFlushing("%[1]s 500 & %[1]s 500; wait", burner(t, "burner"))
	if stats := s.Stats(); all.Total() != stats.Walks || stats.Samples != stats.Walks || stats.Lost != 0 {
		t.Errorf("the profiles hold %d samples, and the counts are %+v", all.Total(), stats)
	}
	all.RequireShare(t, 0.97, `^burner;_start;.*;main;work;burn`)
}

// Each epoch sends a stack anew. A harvest of the epoch before must not use that copy, which has no script frames yet.
func TestFlushesAtAnyTimeKeepScriptFrames(t *testing.T) {
	const calls = 50_000
	python := testkit.Need(t, "/usr/bin/python3")
	s := startShell(t, collector.Options{Events: []string{testkit.StopEvent}})
	// The first call has the interpreter's file recognised.
	all := s.runWhileFlushing(`%s -c 'import os, time
def ask(n): return ask(n - 1) if n else os.getppid()
os.getppid(), time.sleep(2)
for i in range(%d): sum(range(1000)), ask(i %% 20)'`, python, calls)
	maps.DeleteFunc(all, func(line string, _ int64) bool { return strings.Contains(line, "[incomplete: over budget]") })
	if all.RequireShare(t, 0.999, `;<module> \(<string>\);ask \(<string>\);`); all.Total() < calls/2 {
		t.Errorf("%d of %d calls have stacks", all.Total(), calls)
	}
}

func TestLabelsAndDropping(t *testing.T) {
	kept, dropped := burner(t, "kept"), burner(t, "dropped")
	s := startShell(t, collector.Options{Label: func(p collector.Process) (map[string]string, bool) {
		return map[string]string{"program": p.Executable}, p.Name != "dropped"
	}})
	s.run("%s 200; %s 200", dropped, kept)
	profile := s.Flush()
	folded(profile).RequireShare(t, 0.9, `^kept;`)
	for _, sample := range profile.Samples {
		inMain := slices.ContainsFunc(sample.Stack, func(l *stack.Location) bool { return l.Name(0) == "main" })
		if sample.Process == "dropped" || sample.Process == "kept" && inMain && sample.Labels["program"] != kept {
			t.Fatalf("a sample of %s has the labels %v", sample.Process, sample.Labels)
		}
	}
}

func TestTablesAreFreedAfterTheirLastUser(t *testing.T) {
	t.Parallel()
	s, program := startShell(t, collector.Options{}), burner(t, "burner", "-static")
	before := s.Stats().TableBytes
	s.run("for i in $(seq 10); do cp %[1]s %[1]s$i; %[1]s$i 50; done", program)
	s.Flush()
	if during := s.Stats(); during.TableBytes <= before || during.Files < 10 {
		t.Fatalf("the programs got no tables: %+v", during)
	}
	for deadline := time.Now().Add(time.Minute); s.Stats().TableBytes > before; s.Flush() {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes of tables before the programs, and after them %+v", before, s.Stats())
		}
		time.Sleep(200 * time.Millisecond)
	}
	s.run("%s1 200", program)
	folded(s.Flush()).RequireShare(t, 0.97, `^burner1;_start;.*;main;work;burn`)
}

func TestAMemoryLimitEvictsAndKeepsStacksWhole(t *testing.T) {
	const limit = 1 << 20
	s, program := startShell(t, collector.Options{MemoryLimit: limit}), burner(t, "burner", "-static")
	all := testkit.Folded{}
	for i := range 30 {
		s.run("cp %[1]s %[1]s%[2]d; %[1]s%[2]d 30", program, i)
		for line, value := range folded(s.Flush()).Matching(`^burner`) {
			all[line] += value
		}
	}
	all.RequireComplete(t, 0.99)
	all.RequireShare(t, 0.9, `;main;work;burn`)
	if stats := s.Stats(); stats.Evictions == 0 || stats.TableBytes+stats.SymbolBytes > 2*limit {
		t.Errorf("under a limit of %d bytes: %+v", limit, stats)
	}
}

func TestCloseLeavesNoDescriptor(t *testing.T) {
	testkit.NeedRoot(t)
	program := burner(t, "burner")
	descriptorsAfterARecording := func() (targets []string) {
		command := exec.Command("sh", "-c", program+" 100")
		c, err := collector.Start(collector.Options{Command: command, Frequency: 999})
		if err != nil {
			t.Fatal(err)
		}
		_ = command.Wait()
		c.Flush()
		if err := c.Close(); err != nil || c.Close() != nil || len(c.Flush().Samples) > 0 {
			t.Error("closing once or twice, and flushing after it: ", err)
		}
		paths, _ := filepath.Glob("/proc/self/fd/*")
		for _, path := range paths {
			target, _ := os.Readlink(path)
			targets = append(targets, target)
		}
		return targets
	}
	if first, second := descriptorsAfterARecording(), descriptorsAfterARecording(); len(second) > len(first) {
		t.Errorf("after one recording %q, and after another %q", first, second)
	}
}
