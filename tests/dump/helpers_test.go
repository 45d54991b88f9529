// Package dump_test drives "stackweave dump" on programs that it starts itself.
package dump_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// These types read the JSON by the names that docs/dump.md promises.

type document struct {
	Processes []process
	Tree      *node
}

type process struct {
	PID    int
	Name   string
	Pause  float64 `json:"pause_ms"`
	Notes  []string
	Signal *struct {
		Name, Address string
		Thread        int
		StackOverflow bool `json:"stack_overflow"`
	}
	Threads []thread
}

type thread struct {
	TID                     int
	Name, State, Incomplete string
	Complete                bool
	Frames                  []frame
}

type frame struct {
	PC, SP, FP, CFA                        string
	PCFrom                                 struct{ Register, Address string } `json:"pc_from"`
	Function, Object, Offset, File, Method string
	FunctionStart                          string `json:"function_start"`
	FunctionEnd                            string `json:"function_end"`
	FunctionLine                           int    `json:"function_line"`
	Line, Column, Thread                   int
	Inlined, Top, Bottom, Complete, Signal bool
	Registers                              map[string]string
	Returns, Args, Locals                  []value
}

type value struct {
	Name, Type, Kind, State, Value, Role string
	Size, Line                           int
	Const, Global, Static                bool
	Members                              []value
}

type node struct {
	Function, Incomplete string
	Count                int
	Threads              []struct{ PID, TID int }
	Children             []*node
}

func (th thread) functions() (names []string) {
	for _, f := range th.Frames {
		names = append(names, f.Function)
	}
	return names
}

// calls reports whether the functions are on the stack in this order, innermost first.
func (th thread) calls(functions ...string) bool {
	for _, name := range th.functions() {
		if len(functions) > 0 && name == functions[0] {
			functions = functions[1:]
		}
	}
	return len(functions) == 0
}

func (th thread) frame(t *testing.T, function string) frame {
	t.Helper()
	i := slices.Index(th.functions(), function)
	if i < 0 {
		t.Fatalf("no %s in %v", function, th.functions())
	}
	return th.Frames[i]
}

func (f frame) variable(t *testing.T, name string) value {
	t.Helper()
	for _, v := range slices.Concat(f.Args, f.Locals) {
		if v.Name == name {
			return v
		}
	}
	t.Fatalf("%s has no %s", f.Function, name)
	return value{}
}

func build(t *testing.T, compiler, source string, flags ...string) string {
	t.Helper()
	name, _, _ := strings.Cut(source, ".")
	if compiler == "go" {
		return testkit.Build(t, name, compiler, append(flags, "./testdata/"+source)...)
	}
	return testkit.Build(t, name, compiler, append(flags, "-g", "testdata/"+source)...)
}

// target is a program that runs until the test ends.
type target struct {
	*exec.Cmd
	pid    string
	input  io.Writer
	output *bufio.Reader
}

// start returns once the program has said that it is ready.
func start(t *testing.T, program string, args ...string) *target {
	t.Helper()
	testkit.NeedRoot(t) // Yama lets others trace only their own descendants
	p := &target{Cmd: testkit.Command(t, program, args...)}
	p.input = must(p.StdinPipe())
	p.output = bufio.NewReader(must(p.StdoutPipe()))
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Wait() })
	p.pid = strconv.Itoa(p.Process.Pid)
	p.expect(t, "ready\n")
	return p
}

// startAsleep waits until no thread runs, too.
func startAsleep(t *testing.T, program string, args ...string) *target {
	t.Helper()
	p := start(t, program, args...)
	for range 3 { // one thread can wake another while we look
		testkit.Eventually(t, "asleep", func() bool { return !slices.Contains(p.statuses("State"), "R") })
	}
	return p
}

func (p *target) expect(t *testing.T, want string) {
	t.Helper()
	if line, err := p.output.ReadString('\n'); line != want {
		t.Fatalf("the program said %q (%v), want %q", line, err, want)
	}
}

// statuses returns the first word of a field of each thread's status.
func (p *target) statuses(field string) (words []string) {
	for _, path := range must(filepath.Glob("/proc/" + p.pid + "/task/*/status")) {
		text, _ := os.ReadFile(path)
		if _, rest, found := strings.Cut(string(text), "\n"+field+":"); found {
			words = append(words, strings.Fields(rest)[0])
		}
	}
	return words
}

func (p *target) traced() bool {
	return slices.ContainsFunc(p.statuses("TracerPid"), func(tracer string) bool { return tracer != "0" })
}

// requireRunning checks that a crowd is free and still answers.
func (p *target) requireRunning(t *testing.T) {
	t.Helper()
	testkit.Eventually(t, "free", func() bool {
		states := p.statuses("State")
		return !p.traced() && !slices.Contains(states, "t") && !slices.Contains(states, "T")
	})
	must(fmt.Fprintln(p.input, "echo"))
	p.expect(t, "echo\n")
}

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

type outcome struct {
	stdout, stderr string
	status         int
}

func attempt(t *testing.T, args ...string) outcome {
	t.Helper()
	return finish(t, testkit.Command(t, testkit.Stackweave(t), append([]string{"dump"}, args...)...))
}

func finish(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if cmd.Dir == "" {
		cmd.Dir = t.TempDir() // for any core that a crash leaves
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (o outcome) decode(t *testing.T) (d document) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &d); err != nil {
		t.Fatalf("%v in %.500q; status %d, %s", err, o.stdout, o.status, o.stderr)
	}
	return d
}

func dumpText(t *testing.T, args ...string) string {
	t.Helper()
	o := attempt(t, args...)
	if o.status != 0 {
		t.Fatalf("dump %v: status %d\n%s", args, o.status, o.stderr)
	}
	return o.stdout
}

func dump(t *testing.T, args ...string) document {
	t.Helper()
	return outcome{stdout: dumpText(t, append([]string{"--json"}, args...)...)}.decode(t)
}
