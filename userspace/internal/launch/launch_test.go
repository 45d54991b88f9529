package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const dieAfter = "STACKWEAVE_TEST_DIE_AFTER"

var steps = map[string]func(*exec.Cmd) error{
	"the gate's start":   startGate,
	"the command's exec": startThroughGate,
	"a hold by SIGSTOP":  startStopped,
}

func TestDeathAfterEachStep(t *testing.T) {
	if step := steps[os.Getenv(dieAfter)]; step != nil {
		runtime.LockOSThread()
		cmd := exec.Command("echo", "unharmed")
		cmd.Stdout = os.Stdout
		if err := step(cmd); err != nil {
			t.Fatal(err)
		}
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	for name := range steps {
		cmd := testkit.Command(t, os.Args[0], "-test.run", "^"+t.Name()+"$")
		cmd.Env, cmd.WaitDelay = append(os.Environ(), dieAfter+"="+name), 0
		if said, _ := cmd.Output(); string(said) != "unharmed\n" {
			t.Errorf("after %s: %q", name, said)
		}
	}
}

// Clone flags keep a command from the gate.
var ways = map[string]*syscall.SysProcAttr{"gate": nil, "SIGSTOP": {Cloneflags: syscall.CLONE_IO}}

func TestCommandSeesNoDifference(t *testing.T) {
	command := func(output *strings.Builder) *exec.Cmd {
		return &exec.Cmd{
			Path: "./sh", Dir: "/bin", Env: []string{"A=b c", "PATH=/bin"}, Stdout: output, ExtraFiles: []*os.File{nil, os.Stdin},
			Args: []string{"other name", "-c", `cat /proc/$$/cmdline /proc/$$/comm /proc/$$/environ /proc/$$/limits /proc/$$/personality
				ls /proc/$$/fd; exec grep -E '^(Sig[PBI]|TracerPid)' /proc/self/status`, "", "two words"},
		}
	}
	var want strings.Builder
	if err := command(&want).Run(); err != nil {
		t.Fatal(err)
	}
	for name, attributes := range ways {
		var got strings.Builder
		cmd := command(&got)
		if cmd.SysProcAttr = attributes; gateServes(cmd) != (name == "gate") {
			t.Fatalf("%s is not the way taken", name)
		}
		err := Held(cmd, func(pid int) error {
			maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
			if !strings.Contains(string(maps), "/bin/") || strings.Contains(string(maps), "libc") {
				t.Errorf("%s: not held between the exec and the loading of libraries:\n%s", name, maps)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); err != nil || got.String() != want.String() || cmd.Path != "./sh" {
			t.Errorf("%s: %s: %v\n%s\nwant:\n%s", name, cmd.Path, err, &got, &want)
		}
	}
}

func TestErrorsAreThoseOfExec(t *testing.T) {
	for _, like := range []*exec.Cmd{{Path: "/etc/passwd"}, {Path: "/no/such"}, {Path: "/bin/true", Dir: "/no/such"}, {}} {
		err := Held(&exec.Cmd{Path: like.Path, Dir: like.Dir}, func(int) error { return errors.New("started") })
		if want := like.Start(); err.Error() != want.Error() {
			t.Errorf("%v, want %v", err, want)
		}
	}
}

func TestCommandDoesNotRunIfPreparationFails(t *testing.T) {
	for name, attributes := range ways {
		var output strings.Builder
		cmd := exec.Command("echo", "ran")
		cmd.Stdout, cmd.SysProcAttr = &output, attributes
		if err := Held(cmd, func(int) error { return os.ErrInvalid }); err != os.ErrInvalid || output.Len() > 0 || cmd.ProcessState == nil {
			t.Errorf("%s: %v, %q", name, err, &output)
		}
	}
}
