package export

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/wire"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestFoldedFollowsTheContract(t *testing.T) {
	requireFolded(t, shop(), onCPU, shopFolded)
	requireFolded(t, shop(), Options{Event: "off-cpu"},
		"mill/worker-11;main.run 1000000000\nshop;main;libfoo.so+0x1a40;do_syscall_64_[k] 3000000000\n")
}

func TestSeparatorsInNamesStayText(t *testing.T) {
	named := func(name string) []*stack.Location { return []*stack.Location{{Lines: []stack.Line{{Function: name}}}} }
	requireFolded(t, &stack.Profile{Types: shop().Types[:1], Samples: []stack.Sample{
		{Process: "a;b 9\nc", Stack: named("<[u8; 4]>::é\x1b[2J\xff\u202e"), Values: []int64{1}},
		{Process: "kworker/0:1", Values: []int64{2}},
	}}, Options{}, `a:b 9\x0ac;<[u8: 4]>::é\x1b[2J\xff\u202e 1`+"\nkworker/0:1 2\n")
}

func TestOneEventFormatsAskWhich(t *testing.T) {
	for _, format := range []Format{Folded, SVG} {
		err := Write(io.Discard, format, shop(), Options{})
		if !errors.Is(err, ErrWhichEvent) || !strings.Contains(err.Error(), "cpu-clock, off-cpu") {
			t.Errorf("%s: %v", format, err)
		}
	}
	if err := Write(io.Discard, HTML, shop(), Options{Event: "cycles"}); err == nil {
		t.Error("an event that the profile lacks was accepted")
	}
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestFoldedFilesAsUsersSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean":           shopFolded,
		"byte order mark": "\ufeff" + shopFolded,
		"CRLF":            strings.ReplaceAll(shopFolded, "\n", "\r\n"),
		"no last newline": strings.TrimSuffix(shopFolded, "\n"),
		"blank lines":     "\n" + strings.ReplaceAll(shopFolded, "\n", " \n\t\n"),
		"comment":         "# from the shop\n" + shopFolded,
		"tab":             strings.ReplaceAll(shopFolded, " 60", "\t60"),
		"repeated stack":  strings.ReplaceAll(shopFolded, " 60", " 59\nshop;main;bill;shop::Till<int>::add 1"),
		"gzip":            gzipped(shopFolded),
	} {
		t.Run(name, func(t *testing.T) { requireFolded(t, read(t, []byte(text)), Options{}, shopFolded) })
	}
}

func TestAHistoryFileIsNotTakenForText(t *testing.T) {
	var totals wire.Message
	totals.Text(1000, strings.Repeat(`{"name":"shop"}`, 300))
	requireFolded(t, read(t, []byte(gzipped(string(totals))+string(written(t, Pprof, shop(), Options{})))), onCPU, shopFolded)
}

func TestBadFilesNameTheCause(t *testing.T) {
	pprof := string(written(t, Pprof, shop(), Options{}))
	for text, want := range map[string]string{
		"a;b 1\n\na;b\n":          `line 3: ends in "a;b"`,
		"a;b 1,5\n":               `line 1: ends in "1,5"`,
		"a;b -1\n":                `line 1: ends in "-1"`,
		"a;b 1\ra;c 2\r":          "line 1: has a carriage return",
		"a;b 1 2\na;c 3 4\n":      "this is a difference",
		"\xff\xfea\x00 \x001\x00": "UTF-16",
		"PERFILE2\x00":            "perf.data",
		"\x00\x01\x02":            "not a valid pprof file",
		pprof[:len(pprof)/2]:      "cut short",
		gzipped(shopFolded)[:60]:  "cut short",

		"a 9223372036854775807\nb 1\n":                "line 2: the values add up",
		"a" + strings.Repeat(";b", maxDepth+1) + " 1": "line 1: a stack of more than",
		string(written(t, HTML, shop(), Options{})):   "a web page",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestFoldedDifferenceBringsTheBaseToOurRate(t *testing.T) {
	base := shop()
	base.Types[0].Period *= 2
	base.Samples = append(base.Samples[:1], stack.Sample{Process: "gone", Values: []int64{4, 0}})
	p := shop()
	p.Samples = p.Samples[:3]
	requireFolded(t, p, Options{Event: "cpu-clock", Base: base},
		"gone 8 0\nshop;main;bill;shop::Till<int>::add 100 60\nshop;main;libfoo.so+0x1a40;do_syscall_64_[k] 0 20\n")
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(shopFolded))
	f.Add(rewritten(f, foreign("a/count", "b/seconds")))
	unzipped, err := gzip.NewReader(bytes.NewReader(written(f, Pprof, shop(), Options{})))
	if err != nil {
		f.Fatal(err)
	}
	ours, _ := io.ReadAll(unzipped)
	f.Add(ours)
	f.Add(written(f, Chrome, queue(), Options{}))
	f.Add(written(f, Firefox, queue(), Options{}))
	f.Add([]byte(tracedLines))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := Read(bytes.NewReader(data))
		if err != nil || len(p.Types) > 1 && p.Types[0].Event == "" {
			return
		}
		options := Options{Event: p.Types[0].Event}
		for _, spec := range formats {
			if p.Timeline != nil || !spec.format.IsTimeline() {
				written(t, spec.format, p, options)
			}
		}
		parsedByPprof(t, written(t, Pprof, Merge(p, p), options))
		options.Base = p
		written(t, SVG, p, options)
	})
}
