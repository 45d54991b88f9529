package dump_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// A name that reverses the text after it, and one that starts a terminal's command.
const steering, escaped = "a\u202e\u009bb", `a\u202e\u009bb`

func TestJSONCannotSteerATerminal(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	program, speedscope := filepath.Join(directory, steering), filepath.Join(directory, "out.speedscope.json")
	testkit.Run(t, "cp", build(t, "gcc", "crowd.c", "-w"), program)
	p := startAsleep(t, program, "1")
	dumped := dumpText(t, "-p", p.pid, "--json", "--tree", "-o", speedscope)
	if name := (outcome{stdout: dumped}).decode(t).Processes[0].Name; name != steering {
		t.Errorf("the name decodes to %q", name)
	}
	testkit.Run(t, "cp", testkit.Need(t, "true"), program+"2")
	traced, _ := testkit.Run(t, testkit.Stackweave(t), "record", "-e", "syscalls:sys_enter_exit_group", "--trace=json", "--", program+"2")
	for what, text := range map[string]string{"dump": dumped, "--trace=json": traced, "speedscope": string(must(os.ReadFile(speedscope)))} {
		if strings.ContainsAny(text, "\u202e\u009b") || !strings.Contains(strings.ReplaceAll(text, `\\`, `\`), escaped) {
			t.Errorf("%s writes %.2000q", what, text)
		}
	}
}
