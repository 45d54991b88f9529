package haskell_test

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	// address ends the name of a procedure that is known only by its module or its file.
	address = `\+0x[0-9a-f]+`
	// askingForNames starts the summary's hint.
	askingForNames = `% of the Haskell samples have no function's name: `
)

// grove returns testdata/grove as the flags build it.
func grove(t *testing.T, flags ...string) string {
	t.Helper()
	return build(t, "grove"+strings.Join(flags, ""), "grove", append(flags, "-itestdata/grove", "testdata/grove/Main.hs")...)
}

func stripped(t *testing.T, program string) string {
	t.Helper()
	return testkit.Build(t, filepath.Base(program), "strip", program)
}

// recordGrove returns the samples of the program's own work, and the summary.
func recordGrove(t *testing.T, program, mode string) (testkit.Folded, string) {
	t.Helper()
	all, summary := record(t, "--", program, mode, "300")
	// In a stripped program, the runtime's timer is known only as another thread.
	return all.Matching(`^grove;(_start|grove` + address + `);`).Without(collects).Without(bystanders), summary
}

func requireNoHint(t *testing.T, summary string) {
	t.Helper()
	if strings.Contains(summary, askingForNames) {
		t.Error(summary)
	}
}

// requireOneLeaf requires that one frame has nearly all of the time.
func requireOneLeaf(t *testing.T, work testkit.Folded) {
	t.Helper()
	leaves, most := map[string]int64{}, int64(0)
	for stack, samples := range work {
		stack = regexp.MustCompile(leaf).ReplaceAllString(stack, "")
		name := stack[strings.LastIndex(stack, ";")+1:]
		leaves[name] += samples
		most = max(most, leaves[name])
	}
	if most*10 < work.Total()*9 {
		t.Errorf("the time is spread over frames: %v", leaves)
	}
}

func TestUnexportedFunctionGetsNoOtherName(t *testing.T) {
	version, flag := ghcVersion(t), "-finfo-table-map"
	if strings.HasPrefix(version, "9.0.") {
		flag = "-g"
	}
	for _, flags := range [][]string{nil, {"-dynamic"}} {
		work, summary := recordGrove(t, grove(t, flags...), "harvest")
		work.RequireShare(t, 0.9, `;Grove\.(\$w)?harvest;Grove`+address+`;Grove`+address+leaf)
		requireOneLeaf(t, work)
		requireMatch(t, summary, askingForNames+`build with `+flag+` \(GHC `+version+`.*cabal\.project.*stack\.yaml.*\n`)
	}
}

func TestThunkIsNamedByItsAllocator(t *testing.T) {
	work, summary := recordGrove(t, grove(t), "prune")
	work.RequireShare(t, 0.9, `;Grove\.(\$w)?prune~`+leaf)
	requireNoHint(t, summary)
}

// The symbols of the unstripped program are the oracle for where a procedure starts.
func TestOneFrameForAStrippedProcedure(t *testing.T) {
	file, err := elf.Open(grove(t))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	symbols, _ := file.Symbols()
	var harvest []string
	for _, symbol := range symbols {
		if symbol.Name == "Grove_zdwharvest_info" || symbol.Name == "Grove_harvest_info" {
			harvest = append(harvest, fmt.Sprintf("%#x", symbol.Value))
		}
	}
	work, summary := recordGrove(t, stripped(t, grove(t)), "harvest")
	work.RequireShare(t, 0.9, `;grove\+(`+strings.Join(harvest, "|")+`)(;grove`+address+`){2}`+leaf)
	requireOneLeaf(t, work)
	requireMatch(t, summary, askingForNames)
}

func TestNamesOfADebugBuild(t *testing.T) {
	program := grove(t, "-g")
	requireSourceNames(t, program)
	all, _ := record(t, "--", program, "harvest", "100")
	if labels := all.Matching(`;((Main|Grove)\.)?(c[0-9]\w\w|L\d+)(;|$)`); len(labels) > 0 {
		t.Errorf("the compiler's labels are shown:\n%s", labels)
	}
}

// requireSourceNames requires the names, files and lines of the source, for code that has no symbols.
func requireSourceNames(t *testing.T, program string) {
	t.Helper()
	work, summary := recordGrove(t, program, "harvest")
	work.RequireShare(t, 0.9, `;Grove\.(\$w)?harvest;Grove\.thresh;Grove\.winnow`+leaf)
	requireNoHint(t, summary)
	work, _ = recordGrove(t, program, "prune")
	work.RequireShare(t, 0.9, `;Grove\.prune(\.cut)?`+leaf)

	source, _ := os.ReadFile("testdata/grove/Grove.hs")
	places := placesOf(t, program, "harvest", "200")
	for _, function := range []string{"winnow", "thresh"} {
		var line int
		_, _ = fmt.Sscanf(places["Grove."+function], "Grove.hs:%d", &line)
		if lines := strings.Split("\n"+string(source), "\n"); line >= len(lines) || !strings.HasPrefix(lines[line], function+" ") {
			t.Errorf("%s is at %q", function, places["Grove."+function])
		}
	}
}

// placesOf records a command into pprof, and returns a file and line of each function.
func placesOf(t *testing.T, command ...string) map[string]string {
	t.Helper()
	testkit.NeedRoot(t)
	path := filepath.Join(t.TempDir(), "profile.pb.gz")
	testkit.Run(t, testkit.Stackweave(t), append([]string{"record", "-F", "999", "-o", path, "--"}, command...)...)
	parsed := testkit.ReadPprof(t, path)
	places := map[string]string{}
	for _, location := range parsed.Location {
		for _, line := range location.Line {
			places[line.Function.Name] = fmt.Sprint(filepath.Base(line.Function.Filename), ":", line.Line)
		}
	}
	return places
}
