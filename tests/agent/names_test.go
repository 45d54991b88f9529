package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestNamesAreKeptAcrossRestarts(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	// The second program takes the first's place, build id, size and time, and has other names.
	first := must(os.ReadFile(testkit.Build(t, "work", "gcc", "-O1", "-g", "-no-pie", "-Wl,--build-id", "testdata/work.c")))(t)
	second := []byte(strings.NewReplacer("inner\x00", "lower\x00", "outer\x00", "upper\x00").Replace(string(first)))
	program, directory, old := filepath.Join(t.TempDir(), "work"), t.TempDir(), time.Now().Add(-48*time.Hour)
	install := func(image []byte) {
		if err := errors.Join(os.WriteFile(program, image, 0o700), os.Chtimes(program, old, old)); err != nil {
			t.Fatal(err)
		}
	}
	// run returns how many addresses a new agent did not look up, having held their names against addr2line's.
	run := func(chain string) float64 {
		a := start(t, directory, "-F", "499", "--interval", "1h", "--runtimes", "none")
		defer a.stop(syscall.SIGTERM)
		from := fmt.Sprint("label=comm=work&from=", time.Now().UnixMilli())
		testkit.Run(t, program, "300")
		a.folded(from).RequireShare(t, 0.95, chain)
		for _, l := range must(profile.ParseData([]byte(a.get("/api/v1/profile?" + from))))(t).Location {
			if l.Mapping == nil || l.Mapping.File != program || l.Line[0].Line == 0 {
				continue
			}
			want, _ := testkit.Run(t, "addr2line", "-f", "-e", program, fmt.Sprintf("%#x", l.Address))
			if got := fmt.Sprintf("%s\n%s:%d", l.Line[0].Function.Name, l.Line[0].Function.Filename, l.Line[0].Line); !strings.HasPrefix(want, got) {
				t.Errorf("%#x is %q, want %q", l.Address, got, want)
			}
		}
		return a.metric("cached_names_total")
	}
	install(first)
	if cold, warm := run(";main;outer"), run(";main;outer"); cold != 0 || warm < 3 {
		t.Errorf("%v names came from the cache at first, and %v after a restart", cold, warm)
	}
	install(second)
	run(";main;upper")
}
