package capture

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

func marked(t *testing.T) string {
	return testkit.Build(t, "marked", "gcc", "-O1", "testdata/marked.c")
}

// startMarked returns the PID of a ready program, and a function that requires it to run.
func startMarked(t *testing.T, program string) (pid int, requireRunning func()) {
	t.Helper()
	testkit.NeedRoot(t) // for gdb, which is not its ancestor
	cmd := testkit.Command(t, program)
	input, _ := cmd.StdinPipe()
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	output := bufio.NewReader(pipe)
	expect := func(want string) {
		if line, err := output.ReadString('\n'); line != want {
			t.Fatalf("the program said %q (%v), want %q", line, err, want)
		}
	}
	expect("ready\n")
	return cmd.Process.Pid, func() {
		_, _ = fmt.Fprintln(input, "echo")
		expect("echo\n")
	}
}

// requireMarks holds threads against what the program has put in their registers.
func requireMarks(t *testing.T, pid int, threads []Thread, memory io.ReaderAt) {
	t.Helper()
	if len(threads) != 4 || threads[0].ID != pid {
		t.Errorf("the threads of process %d are %+v", pid, threads)
		return
	}
	const xmm3, want = 160 + 3*16, "kept on the heap"
	for _, thread := range threads[1:] {
		id, _ := thread.Registers.Get(stack.R12)
		address, _ := thread.Registers.Get(stack.R13)
		text := make([]byte, len(want))
		_, err := memory.ReadAt(text, int64(address))
		if id != uint64(thread.ID) || string(text) != want || thread.Registers.FSBase == 0 || thread.Unstopped || thread.Is32Bit {
			t.Errorf("thread %+v has the text %q (%v)", thread, text, err)
		}
		if len(thread.Vectors) < xmm3+8 || binary.LittleEndian.Uint64(thread.Vectors[xmm3:]) != id {
			t.Errorf("thread %d has the vectors %x", thread.ID, thread.Vectors)
		}
	}
}

func withVectors(threads []Thread) []Thread {
	for i := range threads {
		threads[i].ReadVectors()
	}
	return threads
}

func TestHoldStopsAllThreadsAndLetsThemGo(t *testing.T) {
	pid, requireRunning := startMarked(t, marked(t))
	pause, err := Hold(pid, func(threads []Thread) {
		requireMarks(t, pid, withVectors(threads), proc.Memory(pid))
		for _, thread := range threads {
			if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread.ID)); !bytes.Contains(status, []byte("(tracing stop)")) {
				t.Errorf("thread %d is not stopped:\n%s", thread.ID, status)
			}
		}
		if _, err := Hold(pid, nil); err == nil || !strings.Contains(err.Error(), "already traces it") {
			t.Errorf("a second tracer gets %v", err)
		}
	})
	if err != nil || pause <= 0 {
		t.Fatal(pause, err)
	}
	requireRunning()
}

func TestHoldOfAZombie(t *testing.T) {
	cmd := testkit.Command(t, "true")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Wait() }()
	for unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	if _, err := Hold(cmd.Process.Pid, nil); !errors.Is(err, unix.ESRCH) {
		t.Errorf("got %v", err)
	}
}

func TestFollowReportsTheFault(t *testing.T) {
	cmd := testkit.Command(t, marked(t), "fault")
	cmd.Dir = t.TempDir() // for any core
	var signals []Signal
	if err := Follow(cmd, func() {}, func(crash Crash) {
		slices.SortFunc(crash.Threads, leaderFirst(crash.PID))
		requireMarks(t, crash.PID, withVectors(crash.Threads), proc.Memory(crash.PID))
		signals = append(signals, crash.Signal)
	}); err != nil {
		t.Fatal(err)
	}
	const notMapped = 1
	want := Signal{Number: unix.SIGSEGV, Thread: cmd.Process.Pid, Code: notMapped, Address: 0x40}
	if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), "segmentation fault") || !slices.Equal(signals, []Signal{want}) {
		t.Errorf("it ended with %v after %+v", err, signals)
	}
}

func TestCoreEqualsTheProcess(t *testing.T) {
	program, path := marked(t), filepath.Join(t.TempDir(), "core")
	pid, _ := startMarked(t, program)
	testkit.Run(t, "gdb", "-batch", "-nx", "--readnever", "-p", strconv.Itoa(pid), "-ex", "gcore "+path)
	data, _ := os.ReadFile(path)
	core, err := OpenCore(bytes.NewReader(data), int64(len(data)))
	if err != nil || core.PID != pid || core.Name != "marked" || core.Signal != nil || core.Damage != nil {
		t.Fatalf("%+v, %v", core, err)
	}
	requireMarks(t, pid, core.Threads, core)
	live, err := proc.ExecutableMaps(pid)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range live {
		if got := proc.Find(core.Mappings, want.Start); (want.IsFile() || want.IsVDSO()) &&
			(got == nil || got.Start != want.Start || got.End != want.End || got.Offset != want.Offset || got.Path != want.Path || !got.Executable) {
			t.Errorf("the core has %+v for %+v", got, want)
		}
	}
	entry := proc.Find(core.Mappings, core.Entry)
	if notes, _ := testkit.Run(t, "readelf", "-n", program); entry == nil || !strings.Contains(notes, "Build ID: "+core.BuildID(entry)+"\n") {
		t.Errorf("the program is %+v; readelf has %s", entry, notes)
	}
	if _, err := core.ReadAt(make([]byte, 1), 0x40); !errors.Is(err, ErrNotDumped) {
		t.Errorf("memory that was never there is %v", err)
	}
}

// FuzzNotes spends all its input on the notes, which a fuzzer of whole cores seldom reaches.
func FuzzNotes(f *testing.F) {
	note := func(kind uint32, size int, words ...uint64) []byte {
		body, _ := binary.Append(nil, binary.LittleEndian, words)
		body = append(body, bytes.Repeat([]byte("/a\x00\x00"), size/4)...)
		header, _ := binary.Append(nil, binary.LittleEndian, []uint32{5, uint32(len(body)), kind})
		return slices.Concat(header, []byte("CORE\x00\x00\x00\x00"), body)
	}
	f.Add(slices.Concat(note(unix.NT_PRSTATUS, statusRegisters+registersSize), note(unix.NT_SIGINFO, siginfoSize), note(unix.NT_PRPSINFO, 64),
		note(unix.NT_PRFPREG, 16), note(unix.NT_AUXV, 0, auxiliaryEntry, 0x1000), note(unix.NT_FILE, 8, 2, pageSize, 0x1000, 0x3000, 0, 0x2000, 0x4000, 1)))
	f.Fuzz(func(t *testing.T, notes []byte) {
		c := &Core{}
		c.readNotes(notes, true)
		c.buildMappings()
		if len(c.Threads)*registersSize > len(notes) {
			t.Errorf("%d threads from %d bytes", len(c.Threads), len(notes))
		}
		for i, m := range c.Mappings {
			if m.Start >= m.End || i > 0 && m.Start < c.Mappings[i-1].End {
				t.Fatalf("mappings out of order: %+v", c.Mappings)
			}
			c.BuildID(&m)
		}
	})
}
