//go:build matrix

package python_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/inspect"
)

var releases = []string{"3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"}

func fromConda(t *testing.T, version string) python {
	return newPython(t, testkit.Conda(t, "python-"+version, "python3"))
}

func TestMatrixPython(t *testing.T) {
	for _, version := range append(releases, "3.13t", "3.14t") {
		t.Run(version, func(t *testing.T) {
			p := fromConda(t, version)
			for name, test := range map[string]func(*testing.T, python){
				"chains": testChains, "threads": testThreads, "abyss": testAbyss, "churn": testChurn, "short": testShortScripts,
				"cycle": testCycle, "own word": testOwnWord, "dump": testDump,
			} {
				t.Run(name, func(t *testing.T) { test(t, p) })
			}
			t.Run("stripped", func(t *testing.T) {
				prefix, stripped := filepath.Dir(filepath.Dir(p.path)), p
				stripped.path = filepath.Join(t.TempDir(), "python3")
				testkit.Run(t, "strip", "-o", stripped.path, p.path)
				t.Setenv("PYTHONHOME", prefix)
				t.Setenv("LD_LIBRARY_PATH", filepath.Join(prefix, "lib"))
				profile, _ := stripped.record(t, nil, "callback")
				profile.Matching(`;spin \(`).RequireShare(t, 0.97, p.fromMain("callback")+`;sorted(;[^;(]+)*`+p.calls("weigh", "spin"))
			})
		})
	}
}

func TestMatrixPythonTasks(t *testing.T) {
	for _, version := range append(releases, "3.13t", "3.14t") {
		for name, test := range taskTests {
			t.Run(version+"/"+name, func(t *testing.T) { test(t, fromConda(t, version)) })
		}
	}
}

func TestMatrixPythonLayoutsAreTheHeaders(t *testing.T) {
	for file, flag := range map[string]string{"layouts.go": "-tasks=false", "task_layouts.go": "-tasks"} {
		args := []string{"run", "../../tools/python-layouts", flag}
		for _, version := range releases {
			args = append(args, filepath.Join(testkit.CondaPrefix(t, "python-"+version), "include", "python"+version))
		}
		generated, _ := testkit.Run(t, "go", args...)
		if committed, _ := os.ReadFile("../../userspace/internal/runtimes/python/" + file); string(committed) != generated {
			t.Errorf("%s is not what the headers give:\n%s", file, generated)
		}
	}
}

func TestMatrixPythonAgreesWithPySpy(t *testing.T) {
	p := debian(t)
	t.Setenv("OPENBLAS_NUM_THREADS", "1")
	t.Run("numpy", func(t *testing.T) {
		requirePySpy(t, testkit.Start(t, p.path, "testdata/numeric.py", "600").Process.Pid)
	})
	t.Run("pip", func(t *testing.T) {
		const again = "import contextlib, io, pip._internal.cli.main as pip\nwhile True:\n with contextlib.redirect_stdout(io.StringIO()): pip.main(['--disable-pip-version-check', '--isolated', 'inspect'])"
		requirePySpy(t, testkit.Start(t, p.path, "-c", again).Process.Pid)
	})
	t.Run("flask", func(t *testing.T) {
		done, loaded := make(chan struct{}), make(chan struct{})
		args, load := serveShop(t, func(int) bool {
			select {
			case <-done:
				return true
			default:
				return false
			}
		})
		master := testkit.Start(t, p.path, args...).Process.Pid
		go func() {
			defer close(loaded)
			load()
		}()
		defer func() {
			close(done)
			<-loaded
		}()
		var workers []string
		testkit.Eventually(t, "a worker runs", func() bool {
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", master))
			workers = strings.Fields(string(children))
			return len(workers) > 0
		})
		worker, _ := strconv.Atoi(workers[0])
		requirePySpy(t, worker)
	})
}

// requirePySpy stops a process now and then, and has both tools read it. py-spy names no class.
func requirePySpy(t *testing.T, pid int) {
	const stops = 40
	inspector, differ, distinct := inspect.New(inspect.Options{}), 0, map[string]bool{}
	defer inspector.Close()
	time.Sleep(time.Second)
	for stop := range stops {
		time.Sleep(time.Duration(10+stop) * time.Millisecond)
		_ = syscall.Kill(pid, syscall.SIGSTOP)
		process, err := inspector.Process(pid)
		text, _ := testkit.Run(t, testkit.Conda(t, "python-spy", "py-spy"), "dump", "--json", "--nonblocking", "--pid", strconv.Itoa(pid))
		_ = syscall.Kill(pid, syscall.SIGCONT)
		var threads []struct {
			Frames []struct {
				Name, Filename string
				Line           int
			}
		}
		if err != nil || json.Unmarshal([]byte(text), &threads) != nil || len(threads) != 1 {
			t.Fatalf("%v: %s", err, text)
		}
		var theirs, ours []string
		for _, frame := range threads[0].Frames {
			theirs = append(theirs, fmt.Sprintf("%s (%s):%d", frame.Name, filepath.Base(frame.Filename), frame.Line))
		}
		for _, call := range scriptCalls(&process.Threads[0]) {
			name, _, _ := strings.Cut(call, " (")
			ours = append(ours, call[strings.LastIndexByte(name, '.')+1:])
		}
		if distinct[fmt.Sprint(ours)] = true; !slices.Equal(ours, theirs) {
			differ++
			t.Logf("ours   %q\ntheirs %q", ours, theirs)
		}
	}
	if t.Logf("%d of %d stops agree, with %d distinct stacks", stops-differ, stops, len(distinct)); differ > stops/10 || len(distinct) < 3 {
		t.Fail()
	}
}
