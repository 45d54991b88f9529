package cli

import (
	"fmt"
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
