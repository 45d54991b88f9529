package report

import (
	"bytes"
	"encoding/xml"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/internal/testkit"
)

// attempt runs a command line that may fail, and returns its status and all that it printed.
func attempt(t *testing.T, stackweave, args string) (int, string) {
	t.Helper()
	cmd := testkit.Command(t, stackweave, strings.Fields(args)...)
	text, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(text)
}

// requireRows compares the rows of a table, whatever their spacing.
func requireRows(t *testing.T, stackweave, args, want string) {
	t.Helper()
	text := output(t, stackweave, strings.Fields("report "+args)...)
	if _, rows, _ := strings.Cut(text, "function\n"); strings.Join(strings.Fields(rows), " ") != want {
		t.Errorf("report %s printed:\n%s\nwant %s", args, text, want)
	}
}

// oneSample is a pprof file of another profiler, with one sample in one function, which a file defines.
func oneSample(t *testing.T, file string, adjust func(*profile.Profile), values ...int64) string {
	function := &profile.Function{ID: 1, Name: "work", Filename: file, StartLine: 1}
	location := &profile.Location{ID: 1, Line: []profile.Line{{Function: function, Line: 1}}}
	p := &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}}, PeriodType: &profile.ValueType{Type: "cpu", Unit: "nanoseconds"}, Period: 1000,
		Function: []*profile.Function{function}, Location: []*profile.Location{location},
		Sample: []*profile.Sample{{Location: []*profile.Location{location}, Value: values}},
	}
	if adjust != nil {
		adjust(p)
	}
	var data bytes.Buffer
	check(t, p.Write(&data))
	return data.String()
}

func TestSumsThatDoNotFitAreRefused(t *testing.T) {
	stackweave := inScratch(t, map[string]string{
		"u.folded": "a;b 9223372036854775807\n", "one.folded": "a;c 1\n",
		"fast.pprof": oneSample(t, "", nil, 1), "negative.pprof": oneSample(t, "", nil, -2),
		"slow.pprof": oneSample(t, "", func(p *profile.Profile) { p.Period = 1e9 }, 1<<50),
	})
	for _, args := range []string{
		"u.folded u.folded", "u.folded one.folded -o x.svg", "one.folded --base u.folded --base u.folded",
		"fast.pprof slow.pprof", "fast.pprof --base slow.pprof", "u.folded --base negative.pprof",
	} {
		if status, text := attempt(t, stackweave, "report "+args); status != 1 || !strings.Contains(text, "add up to more than") {
			t.Errorf("%s: status %d: %s", args, status, text)
		}
	}
	find(t, output(t, stackweave, "report", "u.folded", "--base", "u.folded"), `^samples: 9223372036854775807 samples, was 9223372036854775807 \(0\)`)
}

func TestASampleWithNoFramesCounts(t *testing.T) {
	stackweave := inScratch(t, map[string]string{"a.folded": " 7\nshop;main 2\n\t1\r\n"})
	requireRows(t, stackweave, "a.folded", "8 80.0% 8 80.0% [unknown] 2 20.0% 2 20.0% main")
}

func TestAnotherToolsRootIsAFunction(t *testing.T) {
	files := map[string]string{
		"c.folded":      "main;0x1234 1\nmain;parse 3\n",
		"start.folded":  "_start;main 4\n",
		"python.folded": "<module> (a.py:9);run (a.py:3) 4\n",
		"go.folded":     "main;runtime.goexit;main.main 4\n",
		"own.folded":    "shop;_start 3\nshop;odd 1\n",
	}
	stackweave := inScratch(t, files)
	for args, want := range map[string]string{
		"c.folded":                         "3 75.0% 3 75.0% parse 1 25.0% 1 25.0% 0x1234 0 0.0% 4 100.0% main",
		"c.folded --root process":          "3 75.0% 3 75.0% parse 1 25.0% 1 25.0% 0x1234",
		"c.folded start.folded -n 1":       "4 50.0% 8 100.0% main",
		"start.folded":                     "4 100.0% 4 100.0% main 0 0.0% 4 100.0% _start",
		"python.folded --focus module":     "4 100.0% 4 100.0% run (a.py:3) 0 0.0% 4 100.0% <module> (a.py:9)",
		"go.folded":                        "4 100.0% 4 100.0% main.main 0 0.0% 4 100.0% runtime.goexit",
		"own.folded":                       "3 75.0% 3 75.0% _start 1 25.0% 1 25.0% odd",
		"own.folded --root function -n 99": "3 75.0% 3 75.0% _start 1 25.0% 1 25.0% odd 0 0.0% 4 100.0% shop",
	} {
		requireRows(t, stackweave, args, want)
	}
	for name, text := range files {
		testkit.Run(t, stackweave, "report", name, "-o", "converted.pprof")
		if got := output(t, stackweave, "report", "converted.pprof", "-o", "-"); got != text {
			t.Errorf("%s came back as %q", name, got)
		}
	}
	testkit.Run(t, stackweave, "report", "c.folded", "-o", "c.pprof")
	requireSameTop(t, stackweave, "c.pprof")
}

func TestAFilesDefaultEventComesFirst(t *testing.T) {
	stackweave := inScratch(t, map[string]string{"heap.pprof": oneSample(t, "", func(p *profile.Profile) {
		p.SampleType = []*profile.ValueType{{Type: "a", Unit: "count"}, {Type: "b", Unit: "count"}, {Type: "c", Unit: "count"}}
		p.DefaultSampleType = "b"
	}, 1, 2, 3)})
	find(t, output(t, stackweave, "report", "heap.pprof"), `\Ab: 2 events(?s:.*)^a: 1 (?s:.*)^c: 3 `)
	find(t, output(t, stackweave, "report", "heap.pprof", "heap.pprof", "-o", "-"), `^work 4$`)
	find(t, output(t, stackweave, "report", "heap.pprof", "-e", "c", "-o", "-"), `^work 3$`)
}

func TestAStackOfAMillionFramesInEveryFormat(t *testing.T) {
	deep := "shop;main" + strings.Repeat(";f", 1_000_000) + " 1\n"
	stackweave := inScratch(t, map[string]string{"deep.folded": deep})
	table := output(t, stackweave, "report", "deep.folded", "--top", "0", "--hide-kernel",
		"-o", "a.svg", "-o", "a.html", "-o", "a.folded", "-o", "a.pprof", "-o", "a.speedscope.json")
	find(t, table, `^ +1 +100.0% +1 +100.0% +f$`)
	picture := content(t, "a.svg")
	check(t, xml.Unmarshal([]byte(picture), new(struct{})))
	find(t, picture[:1000], `deepest stacks go on below`)
	if files, _ := filepath.Glob("*"); len(files) != 6 || output(t, stackweave, "report", "a.pprof", "-o", "-") != deep {
		t.Errorf("the stack did not come back whole, or there is a stray file in %v", files)
	}
}
