package record_test

import (
	"bufio"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
)

func objectPaths(t *testing.T, profile string) map[string]bool {
	t.Helper()
	paths := map[string]bool{}
	for _, sample := range labelled.Read(t, testkit.Recording{Path: profile}).Samples {
		for _, location := range sample.Stack {
			if location.Object != nil {
				paths[location.Object.Path] = true
			}
		}
	}
	return paths
}

func TestExitStatusAndRefusals(t *testing.T) {
	testkit.NeedRoot(t)
	for _, c := range []struct {
		arguments, says string
		status          int
		runs            bool
	}{
		{"-- sh -c touch_ran;exit_7", "samples", 7, true},
		{"-- sh -c touch_ran;kill_-USR1_$$", "wrote flamegraph.html", 128 + int(syscall.SIGUSR1), true},
		{"-d 1 -- sh -c touch_ran;exec_sleep_100", "wrote", 0, true},
		{"-o missing/x.folded -- touch ran", "missing", 1, false},
		{"-o x.jpeg -- touch ran", ".folded", 1, false},
		{"-F 0 -- touch ran", "-F", 1, false},
		{"-d soon -- touch ran", "10s", 1, false},
		{"-p 4194303 -- touch ran", "4194303", 1, false},
		{"--cgroup /no/such -- touch ran", "/no/such", 1, false},
		{"-- no-such-program", "no-such-program", 1, false},
	} {
		arguments := []string{"record"}
		for word := range strings.FieldsSeq(c.arguments) {
			arguments = append(arguments, strings.ReplaceAll(word, "_", " "))
		}
		cmd := testkit.Command(t, testkit.Stackweave(t), arguments...)
		cmd.Dir = t.TempDir()
		output, _ := cmd.CombinedOutput()
		_, err := os.Stat(filepath.Join(cmd.Dir, "ran"))
		if status := cmd.ProcessState.ExitCode(); status != c.status || !strings.Contains(string(output), c.says) || (err == nil) != c.runs {
			t.Errorf("%q: status %d, the command ran: %v, and it said:\n%s", arguments, status, err == nil, output)
		}
	}
}

func TestInterruptWritesTheRecording(t *testing.T) {
	testkit.NeedRoot(t)
	output := filepath.Join(t.TempDir(), "x.folded")
	cmd := testkit.Command(t, testkit.Stackweave(t), "record", "-F", "999", "-o", output, "--",
		"sh", "-c", chain(t, "chain")+" 300; echo burnt; exec sleep 100")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil || !bufio.NewScanner(stdout).Scan() {
		t.Fatal("the command did not run: ", err)
	}
	_ = cmd.Process.Signal(os.Interrupt)
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
	burning(testkit.ReadFolded(t, output)).RequireShare(t, exactShare, toMain+`work;burn`)
}

func TestRunningProcessUntilItExits(t *testing.T) {
	testkit.Start(t, chain(t, "other"), "60000")
	target := testkit.Start(t, chain(t, "target"), "2000")
	profile, _ := testkit.Record(t, "-F", "499", "-p", strconv.Itoa(target.Process.Pid))
	profile.RequireShare(t, exactShare, `^target`+toMain+`work;burn`)
}

func TestProcessesByName(t *testing.T) {
	profile, _ := testkit.Record(t, "-F", "999", "--comm", "a-name-too-long-for-the-kernel", "--",
		chain(t, "other"), "100", chain(t, "a-name-too-long-for-the-kernel"), "300")
	profile.RequireShare(t, 1, `^a-name-too-long;`)
}

func TestThreadsApartWithNamesThatStayText(t *testing.T) {
	profile, _ := testkit.Record(t, "-F", "999", "--by-thread", "--", cases(t), "named-threads")
	profile.RequireShare(t, 0.4, `^cases/left:one-\d+`+toThread+`worker;burn`)
	profile.RequireShare(t, 0.4, `^cases/right\\x1b\[2J-\d+`+toThread+`worker;burn`)
}

func TestALabelOfThreadsKeepsThemApart(t *testing.T) {
	testkit.NeedRoot(t)
	path := filepath.Join(t.TempDir(), "x.folded")
	testkit.Run(t, testkit.Stackweave(t), "record", "-F", "999", "--label", "thread=gzip", "-o", path,
		"--", "sh", "-c", "head -c 8M /dev/urandom | gzip >/dev/null")
	testkit.ReadFolded(t, path).RequireShare(t, 1, `^gzip/gzip-\d+;`)
}

func TestUnderATracerThatFollowsForks(t *testing.T) {
	testkit.NeedRoot(t)
	output := filepath.Join(t.TempDir(), "x.folded")
	testkit.Run(t, "strace", "-f", "-e", "trace=none", testkit.Stackweave(t), "record", "-F", "999", "-o", output, "--", chain(t, "chain"), "200")
	burning(testkit.ReadFolded(t, output)).RequireShare(t, exactShare, toMain+`work;burn`)
}
