package python_test

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestChains(t *testing.T) { testChains(t, debian(t)) }

func testChains(t *testing.T, p python) {
	for _, c := range []struct{ name, of, want string }{
		{"method", `;method \(`, p.fromMain("method") + `(` + p.calls("Ledger.post", "spin") + `|` + p.calls("Ledger.__init__", "spin") + `)` + onlyNative},
		{"construct", `;construct \(`, p.fromMain("construct", "Ledger.__init__", "spin") + onlyNative},
		{"squeeze", `deflate`, p.fromMain("squeeze") + `;zlib[._]compress(;zlib_compress_impl)?;deflate\w*` + onlyNative},
		{"callback", `;callback \(`, p.fromMain("callback") + `;(builtin_)?sorted(;[^;(]+)*` + p.calls("weigh", "spin") + onlyNative},
		{"foreign", `;compare \(`, p.fromMain("foreign") + someC + `;ffi_call` + someC + `;[_a-zA-Z]*qsort[^;]*` + someC + p.calls("compare", "spin") + onlyNative},
		{"generator", `;generator \(`, p.fromMain("generator", "relay", "produce", "spin") + onlyNative},
		{"brief", `;brief \(`, p.fromMain("brief") + `;(builtin_)?sum(;[^;(]+)*(` + p.calls("count") + `)?` + onlyNative},
		{"coroutine", `;spin \(`, p.fromMain("coroutine") + `;run \(runners\.py\);.*_run \(events\.py\)(;[^;(]+)*` + p.calls("serve", "fetch", "spin") + onlyNative},
		{"exception", `;spin \(`, p.fromMain("exception", "fail", "spin") + onlyNative},
		{"renamed", `;spin \(`, p.fromMain("renamed", "wrapped", "spin") + onlyNative},
		{"deep", `;left \(`, p.fromMain("deep") + `(` + p.calls("descend") + `){700}` + p.calls("left")},
		{"größe", `;left \(`, p.fromMain("größe", "计算", "left")},
	} {
		t.Run(c.name, func(t *testing.T) {
			profile, _ := p.record(t, nil, c.name)
			profile.RequireComplete(t, 0.99)
			profile.RequireShare(t, 0.6, c.of)
			profile.Matching(c.of).RequireShare(t, 0.97, c.want)
			// All the time that the interpreter's loop runs, a Python frame stands in its place.
			profile.RequireShare(t, 0.8, ` \([^;]+\)`) // the rest is starting and ending
		})
	}
}

func TestThreadsWithAndWithoutTheGIL(t *testing.T) { testThreads(t, debian(t)) }

func testThreads(t *testing.T, p python) {
	const started = `^[^;]+;[^;\[]+;.*_bootstrap \(threading\.py\);[^;]*_bootstrap_inner \(threading\.py\)(;[^;(]+)*;[^;]*run \(threading\.py\)`
	profile, _ := p.record(t, nil, "threads", "1.2")
	profile.RequireComplete(t, 0.99)
	for _, name := range []string{"left", "right"} {
		profile.Matching(`;`+name+` \(`).RequireShare(t, 0.97, started+p.calls(name)+`(`+p.calls("(spin|time_left)")+`)`+onlyNative)
	}
	profile.Matching(`deflate`).RequireShare(t, 0.97, started+p.calls("squeeze")+`;zlib[._]compress`)
	if !p.freeThreaded {
		waits, _ := p.record(t, []string{"-e", "off-cpu"}, "threads")
		waits.Matching(`;(left|right) \(`).RequireShare(t, 0.97, `\(chains\.py\);\[GIL wait\];`)
		waits.Matching(`;[^;]*join \(threading`).RequireShare(t, 0.9, `^[^\[]*(\[k\][^\[]*)*$`)
	}
}

func TestVeryDeepStackKeepsBothEnds(t *testing.T) { testAbyss(t, debian(t)) }

func testAbyss(t *testing.T, p python) {
	profile, _ := p.record(t, nil, "abyss")
	descents := `(` + p.calls("descend") + `){100,}`
	profile.Matching(`;left \(`).RequireShare(t, 0.97, p.fromMain("abyss")+descents+`;\[elided\].*`+descents+p.calls("left"))
}

func TestDeadFunctionsLendNoNames(t *testing.T) { testChurn(t, debian(t)) }

func testChurn(t *testing.T, p python) {
	profile, _ := p.record(t, nil, "churn")
	inLeaf := profile.Matching(`;(even|odd) \(`)
	inLeaf.RequireShare(t, 0.97, p.fromMain("churn")+`;made\d+ \(made\d+\.py\)`+p.calls("(even|odd)"))
	made, numbers := regexp.MustCompile(`;made(\d+) \(made(\d+)\.py\);(even|odd) `), map[int]bool{}
	for stack := range inLeaf {
		if found := made.FindStringSubmatch(stack); found != nil {
			number, _ := strconv.Atoi(max(found[1], found[2]))
			if numbers[number] = true; number%2 == 1 != (found[3] == "odd") {
				t.Errorf("that function never called %s: %s", found[3], stack)
			}
		}
	}
	// A function lives for less than the time between two samples.
	if len(numbers) < int(inLeaf.Total())*8/10 {
		t.Errorf("%d samples show only %d functions", inLeaf.Total(), len(numbers))
	}
}

func TestScriptsThatExitAtOnce(t *testing.T) { testShortScripts(t, debian(t)) }

func testShortScripts(t *testing.T, p python) {
	profile, _ := testkit.Record(t, "-F", "997", "--", "sh", "-c", `for i in 1 2 3 4 5 6 7 8 9 10; do "$0" -S testdata/chains.py left 0.05; done`, p.path)
	profile.RequireComplete(t, 0.99)
	profile.RequireShare(t, 0.25, `;left \(`) // starting and ending can take longer than the script
	profile.Matching(`\(chains\.py\).*\(chains\.py\)|;0x`).RequireShare(t, 0.97, p.fromMain("left"))
}

func TestCycleEndsWithAReason(t *testing.T) { testCycle(t, debian(t)) }

func testCycle(t *testing.T, p python) {
	profile, summary := p.record(t, nil, "cycle")
	profile.Matching(`twist \(`).RequireShare(t, 0.97, `^[^;]+;\[incomplete: bad script stack\];[^(]*;[^;]*twist \(chains\.py\)`+onlyNative)
	if !strings.Contains(summary, "incomplete: bad script stack") {
		t.Errorf("the summary gives no reason:\n%s", summary)
	}
}

func TestRuntimesCanBeTurnedOff(t *testing.T) {
	p := debian(t)
	profile, _ := p.record(t, []string{"--runtimes=none"}, "method")
	profile.RequireShare(t, 1, `^[^(]*$`)
	profile.RequireShare(t, 0.8, `;_PyEval_EvalFrameDefault`)
	profile, _ = p.record(t, []string{"--runtimes=python"}, "method")
	profile.RequireShare(t, 0.8, p.fromMain("method"))
	output, err := testkit.Command(t, testkit.Stackweave(t), "record", "--runtimes=cobol", "--", "true").CombinedOutput()
	if err == nil || !strings.Contains(string(output), `"cobol"`) || !strings.Contains(string(output), "python") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestEmbeddedThroughLibpython(t *testing.T) {
	p := debian(t)
	version := fmt.Sprint("python3.", p.minor)
	p.path = testkit.Build(t, "embed", "gcc", "-O2", "-I/usr/include/"+version, "testdata/embed.c", "-l"+version)
	profile, _ := p.record(t, nil, "callback")
	profile.RequireComplete(t, 0.99)
	profile.Matching(`;spin \(`).RequireShare(t, 0.97, p.fromMain("callback")+`;(builtin_)?sorted(;[^;(]+)*`+p.calls("weigh", "spin"))
}

func TestSubinterpreter(t *testing.T) {
	p := debian(t)
	profile, _ := p.record(t, nil, "subinterpreter")
	profile.Matching(`;(builtin_)?sum`).RequireShare(t, 0.97, p.fromMain("subinterpreter")+someC+`;<module> \(<string>\);inner \(<string>\);`)
}

func TestInAContainer(t *testing.T) {
	p, hidden := debian(t), t.TempDir()
	const script = `mount -t tmpfs none "$1" && cp "$0" "$1/python3" && PYTHONHOME=/usr exec "$1/python3" -S testdata/chains.py method`
	profile, _ := testkit.Record(t, "-F", "997", "--", "unshare", "-pfm", "sh", "-c", script, p.path, hidden)
	profile.Matching(`^python3;`).RequireShare(t, 0.85, p.fromMain("method"))
}

func TestLinesInPprof(t *testing.T) {
	p, output := debian(t), filepath.Join(t.TempDir(), "out.pb.gz")
	testkit.Run(t, testkit.Stackweave(t), "record", "-F", "997", "-o", output, "--", p.path, "-S", "testdata/chains.py", "method")
	listing, _ := testkit.Run(t, testkit.Stackweave(t), "report", output, "--list", `^spin \(`)
	if !regexp.MustCompile(`(?m)^.*[1-9]\d.*# the hot line$`).MatchString(listing) {
		t.Errorf("the hot line has no cost:\n%s", listing)
	}
}

// withVersion returns a copy of an interpreter that claims another minor version.
func withVersion(t *testing.T, p python, minor byte) string {
	t.Helper()
	image, err := os.ReadFile(p.path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := elf.NewFile(strings.NewReader(string(image)))
	if err != nil {
		t.Fatal(err)
	}
	symbols, _ := file.DynamicSymbols()
	symbol := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "Py_Version" })]
	section := file.Sections[symbol.Section]
	image[symbol.Value-section.Addr+section.Offset+2] = minor
	path := filepath.Join(t.TempDir(), "python3")
	if err := os.WriteFile(path, image, 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUnknownVersionGivesNativeStacksAndSaysWhy(t *testing.T) {
	p := debian(t)
	p.path = withVersion(t, p, 99)
	t.Setenv("PYTHONHOME", "/usr")
	profile, summary := p.record(t, nil, "method")
	profile.RequireComplete(t, 0.99)
	profile.RequireShare(t, 1, `^[^(]*$`)
	if strings.Count(summary, "Python 3.99") != 1 || !strings.Contains(summary, "3.9 to 3.15") {
		t.Errorf("the summary does not say why, once:\n%s", summary)
	}
}

// A program that imports no way to start another has no runtime loaded ahead.
func TestRuntimeIsLoadedWhenItIsMet(t *testing.T) {
	p, launcher := debian(t), testkit.Build(t, "launcher", "gcc", "-O2", "testdata/launcher.c")
	for _, event := range []string{"cpu-clock", "wall", "syscalls:sys_enter_clock_gettime"} {
		profile, summary := testkit.Record(t, "-e", event, "--", launcher, p.path, "-S", "testdata/chains.py", "left", "2")
		if profile.Matching(`;left \(`).Total() < profile.Total()/5 || strings.Contains(summary, "missing") {
			t.Errorf("%s: %s\n%s", event, summary, profile)
		}
	}
}
