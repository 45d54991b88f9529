// Package signals tests that neither a signal for Stackweave nor its death changes what becomes of a command.
package signals

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

var ignored = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGPIPE, syscall.SIGTERM}

const ignore = "--ignore-signal=HUP,INT,QUIT,USR1,PIPE,TERM"

// TestMain builds the command with its symbols, as it is released. A stripped one keeps fewer signals ignored.
func TestMain(m *testing.M) {
	if os.Getenv("STACKWEAVE_BINARY") == "" {
		directory, err := os.MkdirTemp("", "signals")
		if err != nil {
			log.Fatal(err)
		}
		defer func() { _ = os.RemoveAll(directory) }()
		built := filepath.Join(directory, "stackweave")
		if output, err := exec.Command("go", "build", "-ldflags=-w", "-o", built, "../../cmd/stackweave").CombinedOutput(); err != nil {
			log.Fatalf("%v\n%s", err, output)
		}
		_ = os.Setenv("STACKWEAVE_BINARY", built)
	}
	m.Run()
}

// starters returns the command lines that start a command.
func starters(t *testing.T) map[string][]string {
	testkit.NeedRoot(t)
	stackweave, output := testkit.Stackweave(t), filepath.Join(t.TempDir(), "x.folded")
	return map[string][]string{
		"record":      {stackweave, "record", "-o", output, "--"},
		"trace":       {stackweave, "record", "-e", "crash", "--trace", "--"},
		"without BPF": {"setpriv", "--bounding-set=-bpf,-sys_admin", stackweave, "record", "-o", output, "--"},
		"dump":        {stackweave, "dump", "--on-crash", "--"},
	}
}

func requireIgnored(t *testing.T, whose, status string) {
	t.Helper()
	var mask uint64
	_, line, _ := strings.Cut(status, "SigIgn:")
	_, _ = fmt.Sscanf(line, "%x", &mask)
	for _, number := range ignored {
		if mask>>(number-1)&1 == 0 {
			t.Errorf("%s does not ignore %q", whose, number)
		}
	}
}

func read(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	for name, starter := range starters(t) {
		t.Run(name, func(t *testing.T) {
			cmd := testkit.Command(t, "env", slices.Concat([]string{ignore}, starter,
				[]string{"sh", "-c", "grep SigIgn /proc/$$/status; read line; exit 7"})...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			stdin, _ := cmd.StdinPipe()
			stdout, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			line, _ := bufio.NewReader(stdout).ReadString('\n')
			requireIgnored(t, "the command", line)
			requireIgnored(t, "stackweave", read(cmd.Process.Pid, "status"))
			for _, number := range ignored {
				_ = syscall.Kill(-cmd.Process.Pid, number)
			}
			_ = stdin.Close()
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
				t.Errorf("the command's status 7 became: %v", err)
			}
		})
	}
}

func TestTraceEndsWithItsReaderThoughSIGPIPEIsIgnored(t *testing.T) {
	testkit.NeedRoot(t)
	target := testkit.Start(t, "sh", "-c", "while :; do sleep 0.05; done")
	// With pipefail the status is record's too.
	line, _ := testkit.Run(t, "bash", "-o", "pipefail", "-c", `env --ignore-signal=PIPE "$0" record -e page-faults --trace -p $1 | head -n 1`,
		testkit.Stackweave(t), strconv.Itoa(target.Process.Pid))
	testkit.RequireText(t, line, "page-faults")
}

func TestAgentLeavesSignalsIgnored(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	cmd := testkit.Command(t, "env", ignore, testkit.Stackweave(t), "agent", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir())
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	for lines := bufio.NewScanner(stderr); lines.Scan() && !strings.Contains(lines.Text(), "http://"); {
		t.Log(lines.Text())
	}
	requireIgnored(t, "the agent", read(cmd.Process.Pid, "status"))
}

// childRunning returns the child of a process that has this command line, or 0.
func childRunning(parent int, command []string) int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			if pid, _ := strconv.Atoi(child); read(pid, "cmdline") == strings.Join(command, "\x00")+"\x00" {
				return pid
			}
		}
	}
	return 0
}

func TestOurDeathLeavesTheCommandRunning(t *testing.T) {
	command, all := []string{"sh", "-c", "read line; echo unharmed"}, starters(t)
	// The start of a dump is quick and its holds are short, so it gets more tries.
	for name, tries := range map[string]int{"record": 3, "dump": 60} {
		t.Run(name, func(t *testing.T) {
			for try := range tries {
				stdin, feed, _ := os.Pipe()
				output, stdout, _ := os.Pipe()
				cmd := testkit.Command(t, all[name][0], slices.Concat(all[name][1:], command)...)
				cmd.Stdin, cmd.Stdout = stdin, stdout
				if err := cmd.Start(); err != nil {
					t.Fatal(err)
				}
				_, _ = stdin.Close(), stdout.Close()
				child, deadline := 0, time.Now().Add(time.Minute)
				for ; child == 0 && time.Now().Before(deadline); _ = syscall.Nanosleep(&syscall.Timespec{Nsec: 20_000}, nil) {
					child = childRunning(cmd.Process.Pid, command)
				}
				if child == 0 {
					t.Fatal("the command did not start")
				}
				process, _ := os.FindProcess(child)
				_ = syscall.Nanosleep(&syscall.Timespec{Nsec: int64(try*try) * 500}, nil)
				_, _, _ = cmd.Process.Kill(), cmd.Wait(), feed.Close()
				_ = output.SetReadDeadline(deadline)
				said, err := io.ReadAll(output)
				_, _ = process.Kill(), output.Close()
				if string(said) != "unharmed\n" {
					t.Fatalf("in try %d the command was killed or left stopped: %q, %v", try, said, err)
				}
			}
		})
	}
}
