package proc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/stackweave/stackweave/internal/testkit"
)

// sleeper returns a process that has stopped changing, and runs from a file of the given name.
func sleeper(t testing.TB, name string) (process procfs.Proc, path string) {
	path = filepath.Join(t.TempDir(), name)
	testkit.Run(t, "cp", testkit.Need(t, "sleep"), path)
	cmd := testkit.Start(t, path, "1000")
	process, err := procfs.NewProc(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "it sleeps", func() bool {
		call, _ := os.ReadFile(pathOf(process.PID, "syscall"))
		return strings.HasPrefix(string(call), "230 ") // clock_nanosleep
	})
	return process, path
}

func TestParsersAgreeWithProcfs(t *testing.T) {
	process, _ := sleeper(t, "a (b) c")
	ours, err := Maps(process.PID)
	theirs, theirErr := process.ProcMaps()
	if err != nil || theirErr != nil || len(ours) != len(theirs) || len(ours) == 0 {
		t.Fatalf("%d mappings (%v) against %d (%v)", len(ours), err, len(theirs), theirErr)
	}
	for i, m := range theirs {
		want := Mapping{
			Start: uint64(m.StartAddr), End: uint64(m.EndAddr), Offset: uint64(m.Offset), Device: m.Dev, Inode: m.Inode,
			Readable: m.Perms.Read, Writable: m.Perms.Write, Executable: m.Perms.Execute, Path: m.Pathname,
		}
		if ours[i] != want {
			t.Errorf("got %+v, want %+v", ours[i], want)
		}
	}
	stat, statErr := process.Stat()
	theirStatus, theirErr := process.NewStatus()
	status, err := ReadStatus(process.PID)
	if err != nil || statErr != nil || theirErr != nil {
		t.Fatal(err, statErr, theirErr)
	}
	if status.State != stat.State[0] || status.PID != theirStatus.TGID || status.Parent != stat.PPID ||
		status.InnerPID != int(theirStatus.NSpids[len(theirStatus.NSpids)-1]) || status.UID != int(theirStatus.UIDs[3]) {
		t.Errorf("got %+v, against %+v and %+v", status, stat, theirStatus)
	}
	name, _ := Name(process.PID)
	if threadName, state := NameAndState(process.PID); name != stat.Comm || threadName != stat.Comm || state != stat.State[0] {
		t.Errorf("got %q, %q and %c, against %+v", name, threadName, state, stat)
	}
}

// procfs would give "two spaces" for both, which opens no file and matches no name that the kernel sends.
func TestWhiteSpaceInNamesIsKept(t *testing.T) {
	const name = "two  spaces "
	process, path := sleeper(t, name)
	mappings, err := ExecutableMaps(process.PID)
	if got, _ := Name(process.PID); err != nil || got != name || mappings[0].Path != path {
		t.Errorf("got %q and %+v, %v", got, mappings, err)
	}
}

func BenchmarkMaps(b *testing.B) {
	process, _ := sleeper(b, "sleep")
	for name, read := range map[string]func() error{
		"ours":   func() error { _, err := ExecutableMaps(process.PID); return err },
		"procfs": func() error { _, err := process.ProcMaps(); return err },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := read(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
