package v8_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// start returns the PID of a case of chains.js that has said that it is ready.
func (n node) start(t *testing.T, name string) string {
	t.Helper()
	cmd := testkit.Command(t, string(n), chains, name)
	testkit.StartReady(t, cmd)
	return strconv.Itoa(cmd.Process.Pid)
}

func dump(t *testing.T, args ...string) string {
	t.Helper()
	text, _ := testkit.Run(t, testkit.Stackweave(t), append([]string{"dump"}, args...)...)
	return text
}

// shown is a pattern for lines of a dump, leaf first, with a whole stack after them.
func shown(functions ...string) *regexp.Regexp {
	return regexp.MustCompile(strings.Join(functions, ` \(chains\.js\) .*chains\.js:\d+.*\n.*`) + ` \(chains\.js\)(?s:.*)node::Start(?s:.*)_start`)
}

func TestDump(t *testing.T) { testDump(t, inPath(t)) }

func testDump(t *testing.T, n node) {
	t.Run("busy", func(t *testing.T) {
		pid, want := n.start(t, "stuck"), shown("spin", `Kiosk\.count`, `Kiosk\.sell`, "stuck", "main")
		testkit.Eventually(t, "the loop is shown", func() bool { return want.MatchString(dump(t, "-p", pid)) })
		if text := dump(t, "--runtimes=none", "-p", pid); strings.Contains(text, "chains.js:") {
			t.Errorf("with no runtime:\n%s", text)
		}
	})
	t.Run("hung", func(t *testing.T) {
		pid, want := n.start(t, "hang"), shown(`Latch\.wait`, "hang", "main")
		testkit.Eventually(t, "the wait is shown", func() bool {
			text := dump(t, "-p", pid)
			return want.MatchString(text) && !strings.Contains(text, "console")
		})
		profile, _ := testkit.Record(t, "-e", "off-cpu", "-d", "300ms", "-p", pid)
		profile.Matching(`;_start;`).RequireShare(t, 0.97, fromMain("hang", `Latch\.wait`))
	})
	t.Run("core", func(t *testing.T) {
		// The kernel writes a core with holes, where gcore would fill in the gigabytes that V8 reserves.
		pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern")
		directory := t.TempDir()
		script, _ := filepath.Abs(chains)
		if strings.ContainsAny(string(pattern), "|/") {
			testkit.Run(t, "gdb", "-batch", "-nx", "-readnever", "-iex", "set auto-load off", "-ex", "run", "-ex", "gcore "+directory+"/core", "--args", string(n), script, "crash")
		} else {
			_ = testkit.Command(t, "sh", "-c", `cd "$2" && ulimit -c unlimited && exec "$0" "$1" crash`, string(n), script, directory).Run()
		}
		cores, _ := filepath.Glob(directory + "/*")
		if len(cores) != 1 {
			t.Fatalf("the cores are %q", cores)
		}
		if text := dump(t, "--core", cores[0]); !shown(`Fuse\.blow`, "crash", "main").MatchString(text) {
			t.Error(text)
		}
	})
}
