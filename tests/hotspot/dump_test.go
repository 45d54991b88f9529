package hotspot_test

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/inspect"
)

// javaCalls returns each thread's Java frames with their lines, leaf first.
func javaCalls(t *testing.T, process *inspect.Process) map[int][]string {
	t.Helper()
	threads := map[int][]string{}
	for i := range process.Threads {
		thread := &process.Threads[i]
		// The compilers may still be at work.
		if thread.Incomplete != "" && !strings.Contains(thread.Name, "Compiler") {
			t.Errorf("thread %s is incomplete: %s", thread.Name, thread.Incomplete)
		}
		for _, call := range thread.Calls() {
			if call.Runtime == "hotspot" && strings.Contains(call.Name(), ".") {
				threads[thread.ID] = append(threads[thread.ID], fmt.Sprint(call.Name(), ":", call.Line().Line))
			}
		}
	}
	return threads
}

// jstack returns the same as the virtual machine has it, less the frames that it makes for lambdas and method handles.
func (j jdk) jstack(t *testing.T, pid int) map[int][]string {
	t.Helper()
	text, _ := testkit.Run(t, j.tool("jstack"), "-J-XX:TieredStopAtLevel=1", strconv.Itoa(pid))
	t.Cleanup(func() { _ = os.Remove(fmt.Sprint("/tmp/.java_pid", pid)) })
	threads, id := map[int][]string{}, int64(0)
	for _, found := range regexp.MustCompile(` nid=(\w+)|\tat ([^(]+)\(.*?(?::(\d+))?\)`).FindAllStringSubmatch(text, -1) {
		if found[1] != "" {
			id, _ = strconv.ParseInt(found[1], 0, 0)
		} else if line, _ := strconv.Atoi(found[3]); !isHidden.MatchString(found[2]) {
			threads[int(id)] = append(threads[int(id)], fmt.Sprint(found[2], ":", line))
		}
	}
	return threads
}

var isHidden = regexp.MustCompile(`\$\$Lambda|LambdaForm\$|invoke\.\w+\$Holder`)

func requireSame(t *testing.T, ours, told map[int][]string) {
	t.Helper()
	frames := 0
	for id, want := range told {
		if frames += len(want); !slices.Equal(ours[id], want) {
			t.Errorf("thread %d has\n%q, and jstack says\n%q", id, ours[id], want)
		}
	}
	t.Logf("compared %d frames in %d threads", frames, len(told))
}

// testStuck has a real program hang in the middle of its work, once much of it is compiled.
func testStuck(t *testing.T, j jdk, args ...string) {
	process := j.start(t, append([]string{"-Dstick=true", "shop.Real"}, args...)...)
	inspector := inspect.New(inspect.Options{})
	defer inspector.Close()
	var told, ours map[int][]string
	// Timers wake now and then, so only what stands still from before to after is compared.
	testkit.Eventually(t, "it is stuck", func() bool {
		told = j.jstack(t, process.Pid)
		dumped, err := inspector.Process(process.Pid)
		if err != nil {
			t.Fatal(err)
		}
		ours = javaCalls(t, dumped)
		after := j.jstack(t, process.Pid)
		maps.DeleteFunc(told, func(id int, calls []string) bool {
			return !slices.Equal(calls, after[id]) || strings.Contains(fmt.Sprint(calls), "Timer") || strings.Contains(fmt.Sprint(calls), "Dispatcher")
		})
		return strings.Contains(fmt.Sprint(told), "Thread.sleep") && strings.Contains(fmt.Sprint(told), "Real.stick")
	})
	requireSame(t, ours, told)
}

func testDump(t *testing.T, j jdk) {
	process := j.start(t, "-Xmx16m", "-XX:ReservedCodeCacheSize=8m", "-XX:CompressedClassSpaceSize=8m", "shop.Chains", "0", "hang")
	var told map[int][]string
	testkit.Eventually(t, "the main thread sleeps", func() bool {
		told = j.jstack(t, process.Pid)
		return strings.Contains(fmt.Sprint(told), "Chains.doze")
	})
	// jstack cannot attach to this.
	_ = process.Signal(syscall.SIGSTOP)
	core := testkit.Gcore(t, strconv.Itoa(process.Pid))
	inspector := inspect.New(inspect.Options{})
	defer inspector.Close()
	live, err := inspector.Process(process.Pid)
	dead, coreErr := inspector.Core(core, inspect.CoreOptions{})
	if err != nil || coreErr != nil {
		t.Fatal(err, coreErr)
	}
	requireSame(t, javaCalls(t, live), told)
	requireSame(t, javaCalls(t, dead), told)
	_ = process.Signal(syscall.SIGCONT)
	text, _ := testkit.Run(t, testkit.Stackweave(t), "dump", "-p", strconv.Itoa(process.Pid))
	if !regexp.MustCompile(`shop\.Chains\.doze at Chains\.java:\d+.*\n.*shop\.Chains\.nap `).MatchString(text) {
		t.Error(text)
	}
	asleep, _ := testkit.Record(t, "-e", "off-cpu", "-d", "300ms", "-p", strconv.Itoa(process.Pid))
	asleep.RequireComplete(t, 0.99)
	asleep.RequireShare(t, 0.01, inTurn+calls("hang", "await", "nap", "doze")+`;java\.lang\.Thread\.sleep`)
}
