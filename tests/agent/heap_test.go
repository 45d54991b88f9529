package agent

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestHeapOfChosenProcesses(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	chosen := testkit.Build(t, "chosen", "gcc", "-O1", "testdata/hoard.c")
	other := filepath.Join(t.TempDir(), "other")
	if err := os.Link(chosen, other); err != nil {
		t.Fatal(err)
	}
	run := func(program string) (ask, end func()) {
		cmd := testkit.Command(t, program)
		stdin, stdout := must(cmd.StdinPipe())(t), bufio.NewReader(must(cmd.StdoutPipe())(t))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		must(stdout.ReadString('\n'))(t)
		return func() { must(fmt.Fprintln(stdin))(t); must(stdout.ReadString('\n'))(t) }, func() { _, _ = stdin.Close(), cmd.Wait() }
	}
	askChosen, endChosen := run(chosen)
	askOther, endOther := run(other)
	defer endOther()
	a := start(t, t.TempDir(), "--interval", "200ms", "-e", "alloc,heap", "--heap-comm", "chosen")
	if !strings.Contains(a.log(), "Every call of the allocator") {
		t.Errorf("the log does not give the cost:\n%s", a.log())
	}
	for round := int64(1); round <= 2; round++ {
		askChosen()
		askOther()
		// A block's stack must outlast the intervals in which it is not taken again.
		a.finishInterval()
		a.finishInterval()
		heap := a.folded("event=heap")
		heap.RequireTotal(t, round<<20, "^chosen;.*;main;keep$")
		heap.RequireTotal(t, 0, "^other|;drop$")
		a.folded("event=alloc").RequireTotal(t, round<<21, "^chosen;.*;main;drop$")
	}
	endChosen()
	a.finishInterval()
	if _, body := a.send(http.DefaultClient, a.request("/api/v1/profile?format=folded&event=heap")); strings.Contains(body, "keep") {
		t.Errorf("a process that has ended still has a heap:\n%s", body)
	}
}
