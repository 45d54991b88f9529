package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestDumpPrintsTheTopWithoutAFile(t *testing.T) {
	testkit.NeedRoot(t)
	stackweave, pid := testkit.Stackweave(t), fmt.Sprint(testkit.Start(t, "sleep", "600").Process.Pid)
	if printed, _ := testkit.Run(t, stackweave, "dump", "-p", pid, "--top", "1"); !strings.Contains(printed, "share  function\n") {
		t.Errorf("no table in:\n%s", printed)
	}
	printed, err := testkit.Command(t, stackweave, "dump", "-p", pid, "--top", "1", "--json").CombinedOutput()
	if err == nil || !strings.Contains(string(printed), "cannot share standard output") {
		t.Errorf("with --json: %v, %s", err, printed)
	}
}

func TestProgressIsWipedBeforeTheTop(t *testing.T) {
	testkit.NeedRoot(t)
	command := fmt.Sprintf("%s record --top 1 -o %s/a.folded -- true", testkit.Stackweave(t), t.TempDir())
	shown, _ := testkit.Run(t, testkit.Need(t, "script"), "--quiet", "--return", "--command", command, os.DevNull)
	if !strings.Contains(shown, "symbolizing\r\x1b[Kcpu-clock: ") {
		t.Errorf("the terminal got %q", shown)
	}
}
