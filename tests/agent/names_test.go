package agent

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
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
	a := start(t, directory, "-F", "499", "--interval", "200ms", "--runtimes", "none", "--name-when-read")
	atOnce := t.TempDir()
	other := start(t, atOnce, "-F", "499", "--interval", "200ms", "--runtimes", "none")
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
		t.Error("frames are deferred without the flag")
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
	a.folded(all).RequireShare(t, 0.95, chain)
	a.requireLines(all, program, binary)
	a.stop(syscall.SIGTERM)
	checkMergedFrames(t, directory, program, binary)
}

// checkMergedFrames has the intervals of a history merged and removed, as if they were of the day before.
func checkMergedFrames(t *testing.T, directory, program, binary string) {
	t.Helper()
	const chain, all = ";main;outer", "from=-2d&label=comm=work"
	glob := func(pattern string) []string { return must(filepath.Glob(filepath.Join(directory, "v1", pattern)))(t) }
	yesterday := time.Now().Add(-24 * time.Hour).Truncate(time.Hour).UnixMilli()
	for _, path := range append(glob("5m_*"), glob("1h_*")...) {
		must(0, os.Remove(path))(t)
	}
	for i, path := range glob("interval_*") {
		must(0, os.Rename(path, fmt.Sprintf("%s_%d-%d.pb.gz", path[:strings.LastIndex(path, "_")], yesterday+int64(i), yesterday+int64(i)+1)))(t)
	}
	a := start(t, directory, "--interval", "200ms", "--runtimes", "none")
	defer a.stop(syscall.SIGTERM)
	a.await("the intervals are merged", func() bool { return len(glob("interval_0000000001-*")) == 0 })
	a.folded(all).RequireShare(t, 0.95, chain)

	merged, reported := glob("5m_0000000001-*")[0], filepath.Join(t.TempDir(), "profile.pb.gz")
	standIns := map[uint64]bool{}
	for _, l := range testkit.ReadPprof(t, merged).Location {
		if l.Mapping != nil && l.Mapping.File == program && len(l.Line) == 0 {
			standIns[l.Address] = true
		}
	}
	symbols, _ := testkit.Run(t, "nm", binary)
	for _, function := range []string{"main", "outer", "inner"} {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(standIns)), func(address uint64) bool {
			return strings.Contains(strings.ToLower(symbols), fmt.Sprintf("%016x t %s\n", address, function))
		}) {
			t.Errorf("the start of %s is not among the merged file's addresses: %v", function, standIns)
		}
	}
	// A stand-in's line is no sample's, whichever way it gets its name.
	must(0, os.WriteFile(program, must(os.ReadFile(binary))(t), 0o700))(t)
	alone := write(t, "alone.pb.gz", string(must(os.ReadFile(merged))(t)))
	for _, path := range []string{merged, alone} {
		_, warnings := testkit.Run(t, testkit.Stackweave(t), "report", "-o", reported, path)
		if strings.Contains(warnings, "cannot be read") != (path == alone) {
			t.Errorf("report %s says %q", path, warnings)
		}
		for _, l := range testkit.ReadPprof(t, reported).Location {
			if l.Mapping != nil && l.Mapping.File == program && (len(l.Line) == 0 || l.Line[0].Line != 0) {
				t.Errorf("report %s: %v has no name, or has a line", path, l)
			}
		}
	}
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
