package events

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestProbeOfTooManyFilesSaysSo(t *testing.T) {
	const limit, note = 64, "more than 64 files match"
	library, err := os.ReadFile(testkit.Build(t, "libcopy.so", "gcc", "-shared", testkit.TempFile(t, "copy.c", "void probed(void) {}")))
	if err != nil {
		t.Fatal(err)
	}
	var copies []string
	for range limit + 2 {
		copies = append(copies, testkit.TempFile(t, "libcopy.so", string(library)))
	}
	for _, count := range []int{limit, limit + 2} {
		target := testkit.Command(t, "sh", "-c", "echo; read line")
		target.Env = append(target.Environ(), "LD_PRELOAD="+strings.Join(copies[:count], ":"))
		_, _ = target.StdinPipe()
		testkit.StartReady(t, target)
		r := testkit.RecordEvents(t, "-e", "uprobe:libcopy:probed", "-d", "100ms", "-p", strconv.Itoa(target.Process.Pid))
		saved, said := testkit.Run(t, testkit.Stackweave(t), "report", r.Path)
		if want := count > limit; strings.Contains(r.Summary, note) != want || strings.Contains(saved+said, note) != want {
			t.Errorf("with %d files, record says:\n%s\nand report:\n%s", count, r.Summary, saved+said)
		}
	}
}
