// Package testkit holds what the tests of several packages share: building and running programs, confining a test to
// its own PID namespace, recording, and judging folded profiles.
package testkit

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const commandTimeout = 5 * time.Minute

// Skip skips a test that this machine cannot run. Under CI it fails the test.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("cannot skip under CI: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Need returns the path of a program that the test cannot do without.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Skip(t, "%s is not installed", program)
	}
	return path
}

// NeedRoot skips a test that loads BPF or makes namespaces, unless it runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "needs root")
	}
}

// Command prepares a program that is killed when the test ends or has hung.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, Need(t, program), args...)
	cmd.WaitDelay = time.Second
	return cmd
}

// Run runs a program that must succeed, and returns its standard output and standard error.
func Run(t testing.TB, program string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd := Command(t, program, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, &errs)
	}
	return out.String(), errs.String()
}

// Start runs a program until the test ends.
func Start(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, program, args...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

// StartReady starts a Command, which then runs until the test ends, and returns the first line that it writes.
func StartReady(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		t.Fatalf("%s wrote no line: %v", cmd, err)
	}
	return line
}

// Gcore has gdb write a core of a running process, and returns its path.
func Gcore(t testing.TB, pid string) string {
	t.Helper()
	core := filepath.Join(t.TempDir(), "core")
	Run(t, "gdb", "-batch", "-nx", "-readnever", "-iex", "set auto-load off", "-p", pid, "-ex", "gcore "+core)
	return core
}

// TempFile writes a file that lasts until the test ends, and returns its path, whose last element is name.
func TempFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Build runs a compiler that takes "-o FILE", and returns the path of the file, whose last element is name.
func Build(t testing.TB, name, compiler string, args ...string) string {
	t.Helper()
	output := filepath.Join(t.TempDir(), name)
	if compiler == "go" {
		Run(t, compiler, append([]string{"build", "-o", output}, args...)...)
	} else {
		Run(t, compiler, append(args[:len(args):len(args)], "-o", output)...)
	}
	return output
}

// built remembers the command's path, since the go command goes through every source file to find it.
var built struct {
	sync.Mutex
	path string
}

// Stackweave returns the path of the command: $STACKWEAVE_BINARY, or else a build from Go's cache.
func Stackweave(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("STACKWEAVE_BINARY"); path != "" {
		return path
	}
	built.Lock()
	defer built.Unlock()
	if built.path == "" {
		path, _ := Run(t, "go", "tool", "-n", "stackweave")
		built.path = strings.TrimSpace(path)
	}
	return built.path
}

// Eventually waits until something holds, and fails the test if it does not within a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never %s", what)
		}
	}
}

// RequireText fails the test unless a text has each of the parts.
func RequireText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.6000s", part, text)
		}
	}
}
