package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/internal/testkit"
)

// requireLines holds the frames of a program in an answer against what addr2line says of the same binary.
func (a *agent) requireLines(query, program, binary string) {
	a.t.Helper()
	compared := 0
	for _, l := range must(profile.ParseData([]byte(a.get("/api/v1/profile?" + query))))(a.t).Location {
		if l.Mapping == nil || l.Mapping.File != program || l.Line[0].Line == 0 {
			continue
		}
		compared++
		want, _ := testkit.Run(a.t, "addr2line", "-f", "-e", binary, fmt.Sprintf("%#x", l.Address))
		if got := fmt.Sprintf("%s\n%s:%d", l.Line[0].Function.Name, l.Line[0].Function.Filename, l.Line[0].Line); !strings.HasPrefix(want, got) {
			a.t.Errorf("%#x is %q, want %q", l.Address, got, want)
		}
	}
	if compared < 3 {
		a.t.Errorf("only %d frames have lines", compared)
	}
}

func TestDeferredFramesOutliveTheirBinary(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	const chain, all = ";main;outer", "from=-1h&label=comm=work"
	binary := testkit.Build(t, "work", "gcc", "-O1", "-g", "-static", "testdata/work.c")
	image, program, directory := must(os.ReadFile(binary))(t), filepath.Join(t.TempDir(), "work"), t.TempDir()
	must(0, os.WriteFile(program, image, 0o700))(t)
	a := start(t, directory, "-F", "499", "--interval", "200ms", "--runtimes", "none")
	atOnce := t.TempDir()
	other := start(t, atOnce, "-F", "499", "--interval", "200ms", "--runtimes", "none", "--name-at-once")
	// deferredIn returns the intervals in which the program's frames have no names.
	deferredIn := func(directory string) (paths []string) {
		for _, path := range must(filepath.Glob(filepath.Join(directory, "v1", "interval_*.pb.gz")))(t) {
			if slices.ContainsFunc(testkit.ReadPprof(t, path).Location, func(l *profile.Location) bool {
				return l.Mapping != nil && l.Mapping.File == program && len(l.Line) == 0
			}) {
				paths = append(paths, path)
			}
		}
		return paths
	}
	a.await("the program's frames are deferred", func() bool {
		testkit.Run(t, program, "600")
		return len(deferredIn(directory)) > 2
	})
	other.folded(all).RequireShare(t, 0.95, chain)
	if other.stop(syscall.SIGTERM); len(deferredIn(atOnce)) > 0 {
		t.Error("frames are deferred despite --name-at-once")
	}
	live := testkit.Start(t, program, "60000")
	testkit.ReadFolded(t, write(t, "live.folded", a.get("/debug/pprof/profile?seconds=1&format=folded&label=comm=work"))).RequireShare(t, 0.95, chain)
	_ = live.Process.Kill()
	_ = live.Wait()
	a.stop(syscall.SIGKILL)
	top, _ := testkit.Run(t, "go", append([]string{"tool", "pprof", "-top", "-cum"}, deferredIn(directory)...)...)
	testkit.RequireText(t, top, " outer\n", " inner\n")

	// Another program takes its place, with the same build id.
	must(0, os.WriteFile(program, bytes.ReplaceAll(image, []byte("outer\x00"), []byte("upper\x00")), 0o700))(t)
	reported := filepath.Join(t.TempDir(), "profile.folded")
	testkit.Run(t, testkit.Stackweave(t), append([]string{"report", "--select", "cpu-clock", "-o", reported}, deferredIn(directory)...)...)
	testkit.ReadFolded(t, reported).Matching("^work[;/]").RequireShare(t, 0.95, chain)
	a = start(t, directory, "--runtimes", "none")
	defer a.stop(syscall.SIGTERM)
	a.folded(all).RequireShare(t, 0.95, chain)
	a.requireLines(all, program, binary)
}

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
		a.requireLines(from, program, program)
		return a.metric("cached_names_total")
	}
	install(first)
	if cold, warm := run(";main;outer"), run(";main;outer"); cold != 0 || warm < 3 {
		t.Errorf("%v names came from the cache at first, and %v after a restart", cold, warm)
	}
	install(second)
	run(";main;upper")
}
