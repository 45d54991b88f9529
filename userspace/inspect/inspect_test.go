package inspect_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/stack"
)

var scratch string

func TestMain(m *testing.M) {
	scratch = must(os.MkdirTemp("", "stackweave-"))
	defer func() { _ = os.RemoveAll(scratch) }()
	m.Run()
}

func must[T any](result T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return result
}

var waiting = sync.OnceValue(func() string {
	path := filepath.Join(scratch, "waiting")
	must(exec.Command("gcc", "-g", "-o", path, "testdata/waiting.c").Output())
	return path
})

func startWaiting() *exec.Cmd {
	child := exec.Command(waiting())
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output := must(child.StdoutPipe())
	must(0, child.Start())
	must(output.Read(make([]byte, 1)))
	return child
}

func stop(child *exec.Cmd) {
	_ = child.Process.Kill()
	_ = child.Wait()
}

var writeCore = sync.OnceValue(func() string {
	path := filepath.Join(scratch, "core")
	must(exec.Command("gdb", "-batch", "-nx", "--readnever", "-ex", "catch syscall pause", "-ex", "run", "-ex", "gcore "+path, waiting()).Output())
	return path
})

func TestSelfGoesThroughC(t *testing.T) {
	output, _ := testkit.Run(t, testkit.Build(t, "callback", "go", "./testdata/callback"))
	const callback = `main\.look .*crosscall2 look inner outer `
	if !regexp.MustCompile(`^` + callback + `.*main\.main runtime\.main runtime\.goexit \[\]\n` + callback + `thread_main .*\[\]\n$`).MatchString(output) {
		t.Errorf("got\n%s", output)
	}
}

//go:noinline
func descend(depth int, bottom func()) {
	if depth == 0 {
		bottom()
		return
	}
	descend(depth-1, bottom)
}

// A new goroutine's stack is small, so at some of these depths it moves during the walk.
func TestSelfWhileTheStackMoves(t *testing.T) {
	inspector := inspect.New(inspect.Options{})
	defer inspector.Close()
	for depth := 0; depth < 2000; depth += 61 {
		var backtrace stack.Backtrace
		var group sync.WaitGroup
		group.Go(func() { descend(depth, func() { backtrace = must(inspector.Self()) }) })
		group.Wait()
		found := 0
		for _, call := range backtrace.Calls() {
			if filepath.Ext(call.Name()) == ".descend" {
				found++
			}
		}
		if found != depth+1 || backtrace.Incomplete != "" {
			t.Fatalf("%d of %d calls %s", found, depth+1, backtrace.Incomplete)
		}
	}
}

func TestNothingStaysOpen(t *testing.T) {
	child, core := startWaiting(), writeCore()
	defer stop(child)
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	before := descriptors()
	inspector := inspect.New(inspect.Options{Locals: true})
	must(inspector.Process(child.Process.Pid))
	must(inspector.Core(core, inspect.CoreOptions{Sysroot: "/"}))
	if _, err := inspector.Process(1<<22 + 1); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("got %v for a process that doesn't exist", err)
	}
	if inspector.Close(); descriptors() > before {
		t.Errorf("%d descriptors are open, and %d were before", descriptors(), before)
	}
}

// FuzzCore overwrites a part of a real core: of its headers, its notes or its stack.
func FuzzCore(f *testing.F) {
	data := must(os.ReadFile(writeCore()))
	inspector := inspect.New(inspect.Options{Arguments: true, Locals: true})
	f.Cleanup(inspector.Close)
	sp := must(inspector.Core(writeCore(), inspect.CoreOptions{})).Threads[0].Frames[0].SP
	starts := []uint64{0}
	for _, p := range must(elf.NewFile(bytes.NewReader(data))).Progs {
		if p.Type == elf.PT_NOTE {
			starts = append(starts, p.Off, p.Off+p.Filesz-2048)
		} else if sp-p.Vaddr < p.Filesz {
			starts = append(starts, p.Off+sp-p.Vaddr)
		}
	}
	for part := range starts {
		for offset := uint16(0); offset < 400; offset += 28 {
			f.Add(uint8(part), offset, bytes.Repeat([]byte{0xff}, 8))
		}
	}
	path := filepath.Join(scratch, "fuzzed"+strconv.Itoa(os.Getpid()))
	f.Fuzz(func(t *testing.T, part uint8, offset uint16, patch []byte) {
		changed := bytes.Clone(data)
		copy(changed[min(int(starts[int(part)%len(starts)])+int(offset%4096), len(data)):], patch)
		must(0, os.WriteFile(path, changed, 0o600))
		process, err := inspector.Core(path, inspect.CoreOptions{})
		if err != nil {
			return
		}
		if count := inspect.Tree([]*inspect.Process{process}, stack.SameLine).Count; count == 0 || count != len(process.Threads) {
			t.Fatalf("%d of %d threads are in the tree", count, len(process.Threads))
		}
	})
}
