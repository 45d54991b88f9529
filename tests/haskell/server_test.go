package haskell_test

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// server is a program that has printed the ids of its threads and then "ready", as testdata/Server.hs does.
type server struct {
	pid    string
	ids    map[string]int
	input  io.Writer
	output *bufio.Scanner
}

func startServer(t *testing.T, program string, args ...string) *server {
	t.Helper()
	testkit.NeedRoot(t) // to attach to a process that is not the command's child
	cmd := testkit.Command(t, program, args...)
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	s := &server{strconv.Itoa(cmd.Process.Pid), map[string]int{}, input, bufio.NewScanner(output)}
	for s.output.Scan() && s.output.Text() != "ready" {
		label, id, _ := strings.Cut(s.output.Text(), " ThreadId ")
		s.ids[label], _ = strconv.Atoi(id)
	}
	return s
}

// wake has the program show that the threads which it does not call stuck can all be woken.
func (s *server) wake(t *testing.T) {
	t.Helper()
	if _, _ = fmt.Fprintln(s.input); !s.output.Scan() || s.output.Text() != "woken" {
		t.Errorf("the program said %q", s.output.Text())
	}
}

// stuck requires that only threads which the program calls stuck are marked so, and counts them.
func (s *server) stuck(t *testing.T, process dumpedProcess) (count int) {
	t.Helper()
	for _, thread := range process.Haskell.Threads {
		if !thread.Stuck {
			continue
		}
		if count++; thread.ID < s.ids["stuck-left"] || thread.ID > s.ids["stuck-behind"] {
			t.Errorf("thread %d is said to be stuck; the threads are %v", thread.ID, s.ids)
		}
	}
	return count
}

// searched returns a dump from outside a collection.
func (s *server) searched(t *testing.T, flags ...string) (process dumpedProcess) {
	t.Helper()
	testkit.Eventually(t, "a search for stuck threads", func() bool {
		process = dump(t, append(flags, "-p", s.pid)...)
		return process.Haskell.SoughtStuck
	})
	return process
}

func (s *server) thread(process dumpedProcess, label string) dumpedThread {
	return process.Haskell.Threads[slices.IndexFunc(process.Haskell.Threads, func(d dumpedThread) bool { return d.ID == s.ids[label] })]
}

func TestServer(t *testing.T) {
	for way, flags := range map[string][]string{"threaded": {"-threaded"}, "prof": {"-prof"}} {
		t.Run(way, func(t *testing.T) {
			program := buildServer(t, flags...)
			t.Run("waits", func(t *testing.T) { checkWaits(t, program) })
			t.Run("busy", func(t *testing.T) { checkBusy(t, program) })
			if way == "threaded" {
				t.Run("crowd", func(t *testing.T) { checkCrowd(t, program) })
			}
		})
	}
}

func buildServer(t *testing.T, flags ...string) string {
	return testkit.Build(t, "server", "ghc", append(flags, "-O", "-rtsopts", "-outputdir", t.TempDir(), "testdata/Server.hs")...)
}

func checkWaits(t *testing.T, program string) {
	// A stale word can hide a stuck thread, but seldom does in an idle program.
	var s *server
	var process dumpedProcess
	for runs := 0; s == nil || s.stuck(t, process) != 5; runs++ {
		if runs == 4 {
			t.Fatalf("%d of 5 stuck threads were found", s.stuck(t, process))
		}
		s = startServer(t, program, "20", "+RTS", "-I0")
		process = s.searched(t)
	}
	two, all := s.thread(process, "two-gates").TVars, s.thread(process, "all-gates").TVars
	if len(two) != 2 || len(all) != 40 || two[0] == two[1] || !slices.Contains(all, two[0]) || !slices.Contains(all, two[1]) ||
		two[0].Holds != "Main.Shut" || slices.Contains(all, s.thread(process, "stuck-gate").TVars[0]) {
		t.Errorf("two TVars are %v, and all 40 are %v", two, all)
	}

	// Threads that are printed as one keep their own addresses in the JSON.
	at := slices.IndexFunc(process.Haskell.Groups, func(g struct {
		Count   int
		Threads []int
	}) bool {
		return g.Count == 20 && len(g.Threads) == 20
	})
	if at < 0 {
		t.Fatalf("the groups are %v", process.Haskell.Groups)
	}
	addresses := map[string]bool{}
	for _, thread := range process.Haskell.Threads {
		if slices.Contains(process.Haskell.Groups[at].Threads, thread.ID) && thread.Complete && len(thread.framesOfType("CATCH_FRAME")) == 1 {
			requireMatch(t, thread.folded(), chain("connection"))
			addresses[thread.BlockedOn], addresses[thread.Frames[0].STG.Address] = true, true
		}
	}
	if len(addresses) != 40 {
		t.Errorf("20 threads have %d different MVars and stacks", len(addresses))
	}

	text := dumpText(t, "-p", s.pid)
	requireMatch(t, text, `\n20 Haskell threads: blocked in takeMVar on 20 empty MVars\n +threads (\d+, ){9}\d+ and 10 more\n#0 `)
	requireMatch(t, text, `blocked in STM on TVar 0x42\w+ \(Main\.Shut\), TVar 0x42\w+ \(Main\.Shut\)\n`)
	requireMatch(t, text, `\n\d Haskell threads stuck, which only an exception can wake: \d+, (?s:.*)stg_stop_thread.*\n\[stuck]\n`)
	requireMatch(t, text, `sink.*\n\[#\d+ to #200\d\d: the frame above, 19998 more times]\n.*sink`)
	if all := dumpText(t, "-p", s.pid, "--all"); strings.Count(all, "\nHaskell thread ") != len(process.Haskell.Threads) || strings.Contains(all, " more") {
		t.Errorf("--all prints:\n%.3000s", all)
	}
	s.wake(t)
}

// checkBusy dumps while a running thread is the only holder of an MVar, in its registers and its newest closures.
func checkBusy(t *testing.T, program string) {
	s := startServer(t, program, "20", "busy", "+RTS", "-A16m")
	for range 5 {
		s.stuck(t, s.searched(t, "--whole-heap"))
	}
	s.wake(t)
}

func checkCrowd(t *testing.T, program string) {
	s := startServer(t, program, "100000", "+RTS", "-I0")
	for flag, want := range map[string]string{
		"--tree=false": `\n100000 Haskell threads: blocked in takeMVar on 100000 empty MVars\n`,
		"--tree":       `=> 100000 threads: .* and 99990 more\n`,
		"--output=-":   `connection.* 100000\n`,
	} {
		cmd, peak := testkit.Weighed(t, testkit.Stackweave(t), "dump", "-p", s.pid, flag)
		output, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		requireMatch(t, string(output), want)
		if megabytes := peak(); megabytes >= 150 || len(output) > 1<<20 {
			t.Errorf("%s takes %d MB, and prints %d bytes", flag, megabytes, len(output))
		}
	}
	requireMatch(t, dumpText(t, "-p", s.pid, "--whole-heap"), `\n[1-5] Haskell threads? stuck, `)
}
