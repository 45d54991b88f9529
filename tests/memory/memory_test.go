// Package memory tests the events alloc and heap through the command, on programs whose allocations are known.
package memory

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/collector"
)

const (
	// Each way of the test programs takes so many blocks and bytes, and keeps a quarter.
	wayBlocks, wayBytes = 8192, 8192 * 512
	// At this interval the tolerance is over five standard deviations of what a way keeps.
	interval, tolerance = "1200", 0.15
	libraries           = "/usr/lib/x86_64-linux-gnu/"
)

var (
	familyWays   = []string{"by_malloc", "by_calloc", "by_aligned_alloc", "by_memalign", "by_posix_memalign", "by_strdup", "by_realloc", "in_thread"}
	operatorWays = []string{"by_new", "by_array", "by_aligned", "by_nothrow"}
	allocators   = map[string]string{"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so.2"}
)

// TestMain keeps the samplers out of the machine's cache.
func TestMain(m *testing.M) {
	directory, err := os.MkdirTemp("", "stackweave-cache")
	if err != nil || os.Setenv("CACHE_DIRECTORY", directory) != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(directory) }()
	m.Run()
}

func build(t *testing.T, compiler, source, allocator string, flags ...string) string {
	t.Helper()
	flags = append(flags, "-O1", "-fno-builtin", "-pthread", "testdata/"+source)
	if allocator != "" {
		if _, err := os.Stat(libraries + allocator); err != nil {
			testkit.Skip(t, "%v", err)
		}
		flags = append(flags, "-Wl,--no-as-needed", libraries+allocator)
	}
	return testkit.Build(t, strings.TrimSuffix(source, filepath.Ext(source)), compiler, flags...)
}

func record(t *testing.T, command ...string) testkit.Recording {
	t.Helper()
	return testkit.RecordEvents(t, append([]string{"-e", "alloc,heap", "-c", interval, "--"}, command...)...)
}

// within matches the stacks of what a function allocates, but not what before_realloc does for it.
func within(function string) string { return ";" + function + "($|;[^b])" }

func requireWays(t *testing.T, r testkit.Recording, ways []string) (alloc, heap testkit.Folded) {
	t.Helper()
	alloc, heap = r.Select(t, "alloc"), r.Select(t, "heap")
	allocObjects, heapObjects := r.Select(t, "alloc-objects"), r.Select(t, "heap-objects")
	for _, way := range ways {
		alloc.RequireNear(t, wayBytes, tolerance, within(way))
		allocObjects.RequireNear(t, wayBlocks, tolerance, within(way))
		heap.RequireNear(t, wayBytes/4, tolerance, within(way))
		heapObjects.RequireNear(t, wayBlocks/4, tolerance, within(way))
	}
	alloc.RequireTotal(t, 0, "stackweave")
	return alloc, heap
}

func requireFamily(t *testing.T, r testkit.Recording) (alloc testkit.Folded) {
	t.Helper()
	alloc, heap := requireWays(t, r, familyWays)
	for _, way := range []string{"by_mmap", "by_large_malloc"} {
		alloc.RequireNear(t, 4<<20, 0.01, within(way))
		heap.RequireNear(t, 1<<20, 0.01, within(way))
	}
	alloc.RequireNear(t, wayBytes/2, tolerance, ";before_realloc")
	heap.RequireTotal(t, 0, ";before_realloc")
	alloc.RequireTotal(t, 0, ";reserves")
	return alloc
}

func TestCommand(t *testing.T) {
	t.Parallel()
	for name, library := range allocators {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := record(t, build(t, "gcc", "family.c", library))
			requireFamily(t, r).RequireComplete(t, 0.99)
			if strings.Contains(r.Summary, "warning") {
				t.Error(r.Summary)
			}
			requireWays(t, record(t, build(t, "g++", "operators.cc", library)), operatorWays)
		})
	}
	t.Run("musl", func(t *testing.T) { requireFamily(t, record(t, build(t, "musl-gcc", "family.c", ""))) })
	t.Run("rust", func(t *testing.T) {
		requireWays(t, record(t, testkit.Build(t, "vectors", "rustc", "-O", "testdata/vectors.rs")), []string{"by_capacity", "by_zeroes"})
	})
}

func TestStaticProgram(t *testing.T) {
	t.Parallel()
	for _, compiler := range []string{"gcc", "musl-gcc"} {
		r := record(t, build(t, compiler, "family.c", "", "-static"))
		testkit.RequireText(t, r.Summary, "warning: Every call of the allocator")
		requireFamily(t, r)
	}
}

// awaitCounting returns once a recorder has attached a hook that comes after the probes of memory.
func awaitCounting(t *testing.T, recorder *exec.Cmd, hook string) {
	t.Helper()
	testkit.Eventually(t, "began to record", func() bool {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", recorder.Process.Pid))
		for _, path := range descriptors {
			if info, _ := os.ReadFile(path); strings.Contains(string(info), hook) {
				return true
			}
		}
		return false
	})
}

// service is a program that says "ready" whenever it waits for a line.
type service struct {
	*exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func startService(t *testing.T, cmd *exec.Cmd) *service {
	t.Helper()
	s := &service{Cmd: cmd}
	s.stdin, _ = cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = s.stdin.Close(), cmd.Wait() })
	s.stdout = bufio.NewReader(stdout)
	s.await(t)
	return s
}

func (s *service) await(t *testing.T) {
	t.Helper()
	if line, err := s.stdout.ReadString('\n'); line != "ready\n" {
		t.Fatalf("the service said %q: %v", line, err)
	}
}

func (s *service) ask(t *testing.T) {
	t.Helper()
	_, _ = fmt.Fprintln(s.stdin)
	s.await(t)
}

// recordRunning attaches to a program that waits for a line, and records it to its end.
func recordRunning(t *testing.T, program string) testkit.Recording {
	t.Helper()
	testkit.NeedRoot(t)
	s, r := startService(t, testkit.Command(t, program, "wait")), testkit.Recording{Path: filepath.Join(t.TempDir(), "profile.pb.gz")}
	recorder := testkit.Command(t, testkit.Stackweave(t), "record", "-e", "alloc,heap,crash", "-c", interval, "-o", r.Path, "-p", strconv.Itoa(s.Process.Pid))
	var summary strings.Builder
	recorder.Stderr = &summary
	if err := recorder.Start(); err != nil {
		t.Fatal(err)
	}
	awaitCounting(t, recorder, "signal_deliver")
	_ = s.stdin.Close()
	if err := recorder.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &summary)
	}
	r.Summary = summary.String()
	return r
}

func TestRunningProcess(t *testing.T) {
	t.Parallel()
	for name, library := range allocators {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := recordRunning(t, build(t, "gcc", "family.c", library))
			testkit.RequireText(t, r.Summary, "warning: Every call of the allocator")
			requireFamily(t, r)
		})
	}
	t.Run("operators", func(t *testing.T) {
		requireWays(t, recordRunning(t, build(t, "g++", "operators.cc", "")), operatorWays)
		r := recordRunning(t, build(t, "g++", "operators.cc", allocators["tcmalloc"]))
		r.Select(t, "alloc").RequireNear(t, wayBytes, tolerance, within("by_new"))
		testkit.RequireText(t, r.Summary, "could not be followed to their frees")
	})
}

func TestLeakBesideChurn(t *testing.T) {
	t.Parallel()
	const requests = 2_000_000
	r := testkit.RecordEvents(t, "-e", "alloc,heap", "--", "sh", "-c", fmt.Sprint(build(t, "g++", "service.cc", ""), " paced ", requests, "; true"))
	r.Select(t, "alloc").RequireNear(t, requests*1000, tolerance, ";churn$")
	heap := r.Select(t, "heap")
	heap.RequireShare(t, 0.95, ";main;.*leak$")
	heap.RequireNear(t, requests/50*1000, 0.35, ";leak$") // of 300 samples
	raw, _ := testkit.Run(t, "go", "tool", "pprof", "-raw", "-symbolize=none", r.Path)
	testkit.RequireText(t, raw, "alloc_space/bytes[dflt] alloc_objects/count inuse_space/bytes inuse_objects/count")
}

func TestScriptFrames(t *testing.T) {
	t.Parallel()
	script := "def hoard():\n return [bytes(1 << 20) for _ in range(40)]\nkept = hoard()\nimport os\nos._exit(0)"
	heap, _ := testkit.Record(t, "-e", "heap", "--", "/usr/bin/python3", "-c", script)
	heap.RequireNear(t, 40<<20, 0.05, ";hoard")
}

func TestReportShowsGrowth(t *testing.T) {
	t.Parallel()
	program := build(t, "g++", "service.cc", "")
	before := testkit.RecordEvents(t, "-e", "heap", "--", program, "serve", "0")
	after := testkit.RecordEvents(t, "-e", "heap", "--", program, "serve", "500000")
	growth, _ := testkit.Run(t, testkit.Stackweave(t), "report", after.Path, "--base", before.Path, "--top", "1")
	testkit.RequireText(t, growth, "leak")
	// Bytes need not be chosen over objects.
	folded, _ := testkit.Run(t, testkit.Stackweave(t), "report", after.Path, "-o", "-")
	testkit.RequireText(t, folded, ";leak ")
}

func TestForkAndExec(t *testing.T) {
	t.Parallel()
	heap := record(t, build(t, "g++", "service.cc", ""), "fork").Select(t, "heap")
	heap.RequireTotal(t, 1<<20, ";in_parent$")
	heap.RequireTotal(t, 2<<20, ";in_child$")
}

func TestFullTable(t *testing.T) {
	t.Parallel()
	testkit.NeedRoot(t)
	const room = 16 << 10
	hoard := testkit.Command(t, build(t, "g++", "service.cc", ""), "hoard")
	c, err := collector.Start(collector.Options{Command: hoard, Events: []string{"heap"}, Period: 1, MemoryLimit: room << 10})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	if err := hoard.Wait(); err != nil {
		t.Fatal(err)
	}
	profile, objects := c.Flush(), int64(0)
	for _, sample := range profile.Samples {
		objects += sample.Values[1]
	}
	if testkit.RequireText(t, strings.Join(profile.Notes, " "), "could not be followed to their frees"); objects < room {
		t.Errorf("the heap has %d blocks", objects)
	}
}

func TestExceptionPasses(t *testing.T) {
	t.Parallel()
	for _, library := range []string{"", allocators["jemalloc"]} {
		testkit.RequireText(t, record(t, build(t, "g++", "service.cc", library), "throw").Stdout, "caught")
	}
}

// A sanitizer replaces much of libc, and allocates before it is ready.
func TestSanitizedProgram(t *testing.T) {
	t.Setenv("ASAN_OPTIONS", "detect_leaks=0")
	record(t, build(t, "gcc", "family.c", "", "-fsanitize=address")).Select(t, "heap").RequireNear(t, wayBytes/4, tolerance, within("by_malloc"))
}

func TestPlugInKeepsItsOwnOperator(t *testing.T) {
	t.Parallel()
	script := fmt.Sprintf("import ctypes; print(ctypes.CDLL(%q).run())", build(t, "g++", "plugin.cc", "", "-shared", "-fPIC"))
	if got := testkit.RecordEvents(t, "-e", "alloc", "--", "/usr/bin/python3", "-c", script).Stdout; got != "1\n" {
		t.Errorf("its operator new was called %q times", got)
	}
}

func TestCommandOutlivesUs(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	cmd := testkit.Command(t, testkit.Stackweave(t), "record", "-e", "heap", "-o", filepath.Join(t.TempDir(), "p.pb.gz"), "--",
		"sh", "-c", build(t, "g++", "service.cc", "")+" lines 2>&1")
	s := startService(t, cmd)
	s.ask(t)
	_ = cmd.Process.Kill()
	_, _ = cmd.Process.Wait()
	s.ask(t)
	_ = s.stdin.Close()
	if rest, _ := io.ReadAll(s.stdout); string(rest) != "done\n" {
		t.Errorf("the command ended with %q", rest)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	stripped := build(t, "gcc", "family.c", "", "-static", "-s")
	for message, args := range map[string][]string{
		"too dear for the whole machine": {"-e", "heap", "-d", "1s"},
		"cannot be traced":               {"-e", "alloc", "--trace", "--", "true"},
		"more than the limit":            {"-e", "alloc", "-c", "9999999999", "--", "true"},
		"no symbol names an allocator":   {"-e", "alloc", "--", stripped},
		"retval needs a uretprobe":       {"-e", "uprobe:libc:read", "--weight", "retval", "--", "true"},
	} {
		cmd := testkit.Command(t, testkit.Stackweave(t), append([]string{"record"}, args...)...)
		cmd.Dir = t.TempDir()
		text, err := cmd.CombinedOutput()
		if testkit.RequireText(t, string(text), message); err == nil {
			t.Errorf("%v succeeded", args)
		}
	}
}
