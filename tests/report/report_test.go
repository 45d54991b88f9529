// Package report tests the files that "stackweave record" writes and "stackweave report" reads, as a user meets them.
package report

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func mill(t *testing.T) string {
	return testkit.Build(t, "mill", "gcc", "-O1", "-g", "-fomit-frame-pointer", "-Wl,--build-id", "testdata/mill.c")
}

// inScratch makes an empty directory the current one, writes files there, and returns the path of the command.
func inScratch(t *testing.T, files map[string]string) string {
	stackweave := testkit.Stackweave(t)
	t.Chdir(t.TempDir())
	for name, content := range files {
		check(t, os.WriteFile(name, []byte(content), 0o644))
	}
	return stackweave
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	stdout, _ := testkit.Run(t, program, args...)
	return stdout
}

func content(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}

// find returns the last group of a pattern's first match, in which ^ and $ match at each line.
func find(t *testing.T, text, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in:\n%.3000s", pattern, text)
	}
	return match[len(match)-1]
}

// requireSameTop holds report's table against that of pprof itself.
func requireSameTop(t *testing.T, stackweave, file string, pprofArgs ...string) {
	t.Helper()
	table := func(text, pattern string) map[string]string {
		rows := map[string]string{}
		for _, row := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			rows[strings.TrimSuffix(row[3], "_[k]")] = row[1] + " of " + row[2]
		}
		return rows
	}
	ours := table(output(t, stackweave, "report", "--top", "0", file), `(?m)^ *(\d+) +\S+% +(\d+) +\S+% +(\S+)`)
	args := append([]string{"tool", "pprof", "-top", "-nodefraction=0", "-nodecount=0", "-symbolize=none"}, append(pprofArgs, file)...)
	theirs := table(output(t, "go", args...), `(?m)^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(\S+)`)
	if len(ours) < 3 || !maps.Equal(ours, theirs) {
		t.Errorf("report has:\n%v\npprof has:\n%v", ours, theirs)
	}
}

func TestARecordingSaysTheSameInEveryFormat(t *testing.T) {
	testkit.NeedRoot(t)
	program := mill(t)
	stackweave := inScratch(t, nil)
	testkit.Run(t, stackweave, "record", "-F", "499", "-o", "a.folded", "-o", "a.pb.gz", "-o", "a.svg", "-o", "a.html",
		"-o", "a.speedscope.json", "--", program, "300", "100")
	recorded := testkit.ReadFolded(t, "a.folded")
	recorded.RequireShare(t, 0.9, `^mill;_start;.*;main;(grind|sift);turn`)

	t.Run("pprof", func(t *testing.T) {
		requireSameTop(t, stackweave, "a.pb.gz")
		raw := output(t, "go", "tool", "pprof", "-raw", "a.pb.gz")
		buildID := find(t, output(t, "readelf", "-n", program), `Build ID: (\w+)`)
		find(t, raw, `^1: \S+ `+regexp.QuoteMeta(program)+" "+buildID)
		find(t, raw, `M=1 turn \S*mill\.c:9\b.*\n +grind \S*mill\.c:12\b`)
		find(t, raw, `^PeriodType: cpu nanoseconds\nPeriod: 2004\d\d\d$`)
		find(t, output(t, "go", "tool", "pprof", "-tags", "a.pb.gz"), `process: Total.*\n.*\(\s*100%\): mill$`)
	})
	t.Run("pictures", func(t *testing.T) {
		total := recorded.Total()
		find(t, content(t, "a.svg"), fmt.Sprintf(`<title>grind \(%d samples`, recorded.Matching(`;grind`).Total()))
		find(t, content(t, "a.speedscope.json"), fmt.Sprintf(`"endValue":%d,`, total))
		find(t, content(t, "a.html"), `"grind".*mill\.c"|mill\.c".*"grind"`)
	})
	t.Run("conversion", func(t *testing.T) {
		testkit.Run(t, stackweave, "report", "a.folded", "-o", "b.pprof")
		for _, file := range []string{"a.pb.gz", "b.pprof"} {
			if got, want := output(t, stackweave, "report", file, "-o", "-"), content(t, "a.folded"); got != want {
				t.Errorf("%s gives:\n%s\nwant:\n%s", file, got, want)
			}
		}
		testkit.Run(t, stackweave, "report", "a.folded", "a.pb.gz", "b.pprof", "-o", "sum.folded")
		if got := testkit.ReadFolded(t, "sum.folded"); len(got) != len(recorded) || got.Total() != 3*recorded.Total() {
			t.Errorf("three times\n%s is not\n%s", recorded, got)
		}
	})
	t.Run("difference", func(t *testing.T) {
		testkit.Run(t, stackweave, "record", "-F", "499", "-o", "c.pb.gz", "-o", "c.folded", "--", program, "0", "300")
		testkit.Run(t, stackweave, "report", "c.pb.gz", "--base", "a.pb.gz", "-o", "change.pb.gz")
		change := testkit.ReadFolded(t, "c.folded").Matching(`;grind`).Total() - recorded.Matching(`;grind`).Total()
		ours := find(t, output(t, stackweave, "report", "c.pb.gz", "--base", "a.pb.gz", "-n", "0"), `(\S+) +grind$`)
		theirs := find(t, output(t, "go", "tool", "pprof", "-top", "change.pb.gz"), `(\S+) +\S+% +grind$`)
		again := find(t, output(t, stackweave, "report", "change.pb.gz", "-n", "0"), `([-+]\d+) +grind$`)
		if want := strconv.FormatInt(change, 10); ours != want || theirs != want || again != want {
			t.Errorf("grind changed by %s in report, %s in pprof and %s when read back, want %s", ours, theirs, again, want)
		}
	})
}

func TestGosOwnProfileReadsAsInPprof(t *testing.T) {
	var profile bytes.Buffer
	check(t, pprof.StartCPUProfile(&profile))
	used := func() time.Duration {
		var usage syscall.Rusage
		check(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano())
	}
	for end := used() + 300*time.Millisecond; used() < end; {
		sha256.Sum256(make([]byte, 1<<20))
	}
	pprof.StopCPUProfile()
	requireSameTop(t, inScratch(t, map[string]string{"go.pprof": profile.String()}), "go.pprof", "-sample_index=samples")
}

var beforeAndAfter = map[string]string{
	"after.folded":  "shop;main;pay;pay;add 60\nshop;main;pay 10\nshop;main;log 30\n",
	"before.folded": "shop;main;pay;pay;add 15\nshop;main;log 30\nshop;main;wait 5\n",
}

func TestTopFunctions(t *testing.T) {
	stackweave := inScratch(t, beforeAndAfter)
	for args, want := range map[string]string{
		"after.folded":                   "60 60.0% 60 60.0% add 30 30.0% 30 30.0% log 10 10.0% 70 70.0% pay 0 0.0% 100 100.0% main",
		"after.folded --sort total -n 2": "0 0.0% 100 100.0% main 10 10.0% 70 70.0% pay",
		"- before.folded -n 1":           "75 50.0% 75 50.0% add",
		"- --base before.folded -n 3":    "60 +45 60 +45 add 10 +10 70 +55 pay 0 -5 0 -5 wait",
	} {
		cmd := testkit.Command(t, stackweave, strings.Fields("report "+args)...)
		cmd.Stdin = strings.NewReader(beforeAndAfter["after.folded"])
		text, err := cmd.Output()
		check(t, err)
		_, rows, _ := strings.Cut(string(text), "function\n")
		if strings.Join(strings.Fields(rows), " ") != want {
			t.Errorf("report %s printed:\n%s\nwant %s", args, text, want)
		}
	}
}

func TestMistakesAreNamedAndChangeNoFile(t *testing.T) {
	stackweave := inScratch(t, map[string]string{"good.folded": "a;b 1\n", "bad.folded": "a;b 1\na;c\n", "old.svg": "old"})
	check(t, os.Mkdir("directory.html", 0o755))
	for args, want := range map[string]string{
		"report":                "needs a pprof or folded file",
		"report absent.pb.gz":   "absent.pb.gz: no such file",
		"report directory.html": "is a directory",
		"report good.folded bad.folded -o old.svg":                   "bad.folded: line 2",
		"report good.folded --base bad.folded -o old.svg":            "bad.folded: line 2",
		"report good.folded -o old.svg -o new.png":                   "must end in one of .html",
		"report good.folded --base good.folded -o x.speedscope.json": "cannot show a difference",
		"record -o new.png -- touch ran":                             "must end in one of .html",
		"record -o old.svg -o absent/x.html -- touch ran":            "absent/x.html: no such file",
		"record -o directory.html -- touch ran":                      "is a directory",
		"record -o /proc/x.html -- touch ran":                        "write /proc/x.html",
		"record -e cpu-clock -e off-cpu -o x.svg -- touch ran":       "--select",
	} {
		text, err := testkit.Command(t, stackweave, strings.Fields(args)...).CombinedOutput()
		if err == nil || !strings.Contains(string(text), want) || strings.Count(string(text), "\n") != 1 {
			t.Errorf("%s: %v: %q, want one line with %q", args, err, text, want)
		}
	}
	if files, _ := filepath.Glob("*"); len(files) != 4 || content(t, "old.svg") != "old" {
		t.Errorf("there are now %v, and old.svg has %.20q", files, content(t, "old.svg"))
	}
}

func TestUnderSudoFilesBelongToTheCaller(t *testing.T) {
	testkit.NeedRoot(t)
	stackweave := inScratch(t, beforeAndAfter)
	t.Setenv("SUDO_UID", "1234")
	t.Setenv("SUDO_GID", "567")
	testkit.Run(t, stackweave, "record", "--", "true")
	testkit.Run(t, stackweave, "report", "after.folded", "-o", "before.folded")
	if got := output(t, "stat", "-c", "%u:%g", "flamegraph.html", "before.folded"); got != "1234:567\n1234:567\n" {
		t.Errorf("the owners are %q", got)
	}
}

func TestOnlyATerminalShowsProgress(t *testing.T) {
	testkit.NeedRoot(t)
	worker := testkit.Start(t, mill(t), "100000", "0")
	stackweave := inScratch(t, nil)
	command := fmt.Sprintf("%s record -d 1s -p %d", stackweave, worker.Process.Pid)
	shown := output(t, "script", "--quiet", "--return", "--command", command, os.DevNull)
	find(t, shown, `\r.*recording: \d+ samples.*\r.*symbolizing.*\r\x1b\[K\d+ samples in`)
	shown = output(t, "script", "--quiet", "--return", "--command", stackweave+" record -- echo mine", os.DevNull)
	find(t, shown, `\x1b\]2;\d+ s  recording: \d+ samples`)
	if _, logged := testkit.Run(t, "sh", "-c", command); strings.ContainsAny(logged, "\r\x1b") {
		t.Errorf("a pipe got %q", logged)
	}
}

func TestAnEmptyFileIsAProfileWithAWarning(t *testing.T) {
	stackweave := inScratch(t, map[string]string{"empty.folded": ""})
	stdout, stderr := testkit.Run(t, stackweave, "report", "empty.folded")
	find(t, stdout, `: 0 samples$`)
	find(t, stderr, `empty\.folded has no samples`)
}
