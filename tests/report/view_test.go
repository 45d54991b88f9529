package report

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestTheCollectorHasARow(t *testing.T) {
	text := "shop;main;work 400\n"
	for i := range 30 {
		text += fmt.Sprintf("shop;main;[GC];evacuate%d 10\nshop;main;work%d 10\n", i, i)
	}
	stackweave := inScratch(t, map[string]string{"a.folded": text})
	find(t, output(t, stackweave, "report", "a.folded"), `work\n +0 +0.0% +300 +30.0% +\[GC\]$`)
	requireRows(t, stackweave, "a.folded -n 1", "400 40.0% 400 40.0% work 0 0.0% 300 30.0% [GC]")
}

func TestFiltersAndJSON(t *testing.T) {
	stackweave := inScratch(t, map[string]string{
		"a.folded": "shop;main;read;vfs_[k];__schedule_[k] 60\nshop;main;pay\u202e 30\nkworker;kthread_[k] 10\n",
		"b.folded": "shop;main;read;vfs_[k] 5\nshop;main 15\n",
	})
	requireRows(t, stackweave, "a.folded --hide-kernel --ignore pay", "60 60.0% 60 60.0% read 10 10.0% 10 10.0% kworker 0 0.0% 60 60.0% main")
	find(t, output(t, stackweave, "report", "a.folded", "--focus", "^vfs$"), `^samples: 100 samples; the filters keep 60 \(60.0%\)$`)
	find(t, output(t, stackweave, "report", "a.folded", "--base", "b.folded", "--focus", "vfs", "--hide-kernel", "-o", "-"), `\Ashop;main;read 5 60\n\z`)

	var got any
	check(t, json.Unmarshal([]byte(output(t, stackweave, "report", "a.folded", "--base", "b.folded", "--json", "--focus", "main", "--hide-kernel", "-n", "2")), &got))
	want := `map[duration_ns:0 events:[map[base:map[kept:20 total:20] event:samples functions:[` +
		`map[base_self:5 base_total:5 name:read self:60 self_share:0.6 total:60 total_share:0.6] ` +
		`map[name:pay\u202e self:30 self_share:0.3 total:30 total_share:0.3]] kept:90 total:100 unit:samples]] notes:[]]`
	if fmt.Sprint(got) != want {
		t.Errorf("got  %v\nwant %s", got, want)
	}
}

func TestListAndFiltersAgreeWithPprof(t *testing.T) {
	testkit.NeedRoot(t)
	program := mill(t)
	source := content(t, "testdata/mill.c")
	stackweave := inScratch(t, nil)
	listed := output(t, stackweave, "record", "-F", "499", "--list", "^turn$", "-o", "a.pb.gz", "--", program, "300", "100")
	find(t, listed, `^ +\d+ +(9\d|100)\.\d% +\d+ +\S+% +9 +for \(int i = 0; i < 1000000; i\+\+\) sink \+= i;$`)

	// Each gives a line's self, total, number and text.
	lines := func(text, pattern string) map[string]string {
		rows := map[string]string{}
		for _, row := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			rows[row[3]+" "+strings.TrimSpace(row[4])] = row[1] + " of " + row[2]
		}
		return rows
	}
	for _, filters := range [][]string{{}, {"--focus=sift"}, {"--focus=mill.c", "--ignore=^sift$"}} {
		args := append(filters, "--list=^(turn|main)$", "a.pb.gz")
		ours := lines(output(t, stackweave, append([]string{"report"}, args...)...), `(?m)^ +(\d+|\.) +(?:\S+%)? +(\d+) +\S+% +(\d+)(.*)$`)
		theirs := lines(output(t, "go", append([]string{"tool", "pprof", "-symbolize=none"}, args...)...), `(?m)^ +(\d+|\.) +(\d+) +(\d+):(.*)$`)
		if len(ours) < 2 || !maps.Equal(ours, theirs) {
			t.Errorf("with %v report has:\n%v\npprof has:\n%v", filters, ours, theirs)
		}
	}

	// A tree that was built somewhere else is found by the end of its paths, if the file has the function.
	check(t, os.Mkdir("tree", 0o755), os.WriteFile("tree/mill.c", []byte("void work() {}\n"+source), 0o600), os.WriteFile("tree/other.c", []byte(source), 0o644),
		os.WriteFile("moved.pprof", []byte(oneSample(t, "/absent/src/mill.c", nil, 5)), 0o644),
		os.WriteFile("other.pprof", []byte(oneSample(t, "/absent/src/other.c", nil, 5)), 0o644))
	find(t, output(t, stackweave, "report", "moved.pprof", "--list", "work", "--source-dir", "tree"), `^work in tree/mill.c(?s:.*)100.0% +1 +void work`)
	find(t, output(t, stackweave, "report", "other.pprof", "--list", "work", "--source-dir", "tree"), `^no source: not found(?s:.*)100.0% +1$`)
	if status, text := attempt(t, stackweave, "report a.pb.gz --list absent"); status != 1 || !strings.Contains(text, "no function") {
		t.Errorf("status %d: %s", status, text)
	}
}

func TestSourceFilesAreNotTrusted(t *testing.T) {
	stackweave := inScratch(t, map[string]string{
		"escape.c": "\ufeffwork\t\x1b[2J\u202e\xff\r\n", "long.c": strings.Repeat("é", 1e6), "binary.c": "work\x00", "empty.c": "", "huge.c": "",
	})
	check(t, syscall.Mkfifo("pipe.c", 0o644), os.Truncate("huge.c", 1<<30), os.WriteFile("private.c", []byte("secret"), 0o600),
		os.Symlink("private.c", "link.c"), os.Mkdir("tree", 0o755), os.Symlink("../private.c", "tree/out.c"))
	for name, want := range map[string]string{
		"escape.c": `1  work    \\x1b\[2J\\u202e\\xff$`, "long.c": `1  é{200}…$`, "binary.c": "not UTF-8 text", "empty.c": "is shorter than",
		"huge.c": "larger than 32 MiB", "pipe.c": "not a regular file", "tree": "not a regular file", "/dev/zero": "not a regular file",
		"/proc/self/status": "not a regular file", "private.c": "a private file", "link.c": "a private file", "tree/out.c": "a private file",
		"/absent/out.c": "not found",
	} {
		path, err := filepath.Abs(name)
		check(t, err, os.WriteFile("a.pprof", []byte(oneSample(t, path, nil, 5)), 0o644))
		find(t, output(t, stackweave, "report", "a.pprof", "--list", "work", "--source-dir", "tree"), want)
	}
}

func TestProgressIsWipedBeforeTheTop(t *testing.T) {
	testkit.NeedRoot(t)
	command := fmt.Sprintf("%s record --top 1 -o %s/a.folded -- true", testkit.Stackweave(t), t.TempDir())
	shown, _ := testkit.Run(t, testkit.Need(t, "script"), "--quiet", "--return", "--command", command, os.DevNull)
	if !strings.Contains(shown, "symbolizing\r\x1b[Kcpu-clock: ") {
		t.Errorf("the terminal got %q", shown)
	}
}
