package python

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/runtimestest"
)

// Between its two signals, a task is resumed with nothing, with a result and with an exception. The loop must not
// read a clock: step by step, the vDSO would never get through between two ticks.
const steppedScript = `
import asyncio, selectors, signal
asyncio.BaseEventLoop.time, selectors.DefaultSelector.select = lambda _: 0, lambda *_: ()
async def yields(): await asyncio.sleep(0)
async def waits(end):
    future = asyncio.get_running_loop().create_future()
    future.get_loop().call_soon(end, future, KeyError)
    try: await future
    except KeyError: pass
async def outer():
    for turn in range(100):
        if turn >= 98: signal.raise_signal(signal.SIGUSR1)
        await yields()
        await waits(asyncio.Future.set_result)
        await waits(asyncio.Future.set_exception)
asyncio.run(outer())`

type traced int

func (p traced) Read(address uint64, into []byte) error {
	_, err := proc.Memory(p).ReadAt(into, int64(address))
	return err
}

// stop waits for the next, and returns its signal.
func (p traced) stop(t *testing.T, resuming error) syscall.Signal {
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(int(p), &status, 0, nil); resuming != nil || err != nil || !status.Stopped() {
		t.Fatal(resuming, err, status)
	}
	return status.StopSignal()
}

// tasksOf needs an interpreter that is in the program itself.
func tasksOf(t *testing.T, p traced) runtimes.GreenThreads {
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", p))
	image, _ := os.ReadFile(program)
	file, err := elffile.Open(bytes.NewReader(image), int64(len(image)))
	if err != nil {
		t.Fatal(err)
	}
	scheduler, err := watchTasks(&runtimes.File{Path: program, ELF: file})
	if scheduler == nil {
		t.Fatal(program, err)
	}
	var bias uint64
	if file.Type == elf.ET_DYN {
		mappings, _ := proc.Maps(int(p))
		bias = mappings[slices.IndexFunc(mappings, func(m proc.Mapping) bool { return m.Path == program })].Start
	}
	return scheduler(runtimestest.Standing(p), bias)
}

func TestChainAtEveryInstruction(t *testing.T) { testEveryInstruction(t, "/usr/bin/python3") }

// The interpreter can lose its CPU anywhere, and what it has half done then stands still for any witness.
func testEveryInstruction(t *testing.T, interpreter string) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := testkit.Command(t, interpreter, "-c", steppedScript)
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	p := traced(cmd.Process.Pid)
	p.stop(t, nil)
	p.stop(t, syscall.PtraceCont(int(p), 0))
	threads, keys := tasksOf(t, p), []uint64{}
	if err := threads.Discover(func(key uint64) { keys = append(keys, key) }); err != nil || len(keys) != 1 {
		t.Fatal(keys, err)
	}
	seen := map[string]int{}
	for p.stop(t, syscall.PtraceSingleStep(int(p))) == syscall.SIGTRAP {
		sight := threads.Look(keys[0], 0)
		names := []string{string(sight.Incomplete)}
		for _, frame := range slices.Backward(sight.Frames) {
			names = append(names, strings.Split(frame.Location.Name(0), " (")[0])
		}
		seen[strings.TrimSpace(strings.Join(names, " "))]++
	}
	t.Log(seen)
	const running = ""
	if len(seen) != 3 || seen[running] == 0 || seen["outer yields sleep __sleep0"] == 0 || seen["outer waits"] == 0 {
		t.Error("these are not the chains that the task has had")
	}
}
