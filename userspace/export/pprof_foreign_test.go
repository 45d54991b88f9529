package export

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

func TestDefaultSampleTypeIsShown(t *testing.T) {
	for chosen, want := range map[string]string{"objects": " 3\n", "space": " 30\n", "": " 30\n", "absent": " 30\n"} {
		source := foreign("objects/count", "space/bytes")
		source.DefaultSampleType = chosen
		p := read(t, rewritten(t, source))
		requireFolded(t, p, Options{}, "mill;main.work;mill+0x402000"+want)
		if got := parsedByPprof(t, written(t, Pprof, p, Options{})).DefaultSampleType; got != p.DefaultEvent {
			t.Errorf("%q became %q", chosen, got)
		}
	}
	if p := read(t, written(t, Pprof, shop(), Options{Event: "off-cpu"})); p.DefaultEvent != "off-cpu" {
		t.Errorf("our own choice became %q", p.DefaultEvent)
	}
}

func TestDropFramesAndKeepFrames(t *testing.T) {
	source := &profile.Profile{SampleType: []*profile.ValueType{{Type: "space", Unit: "bytes"}}}
	for _, frames := range []string{"sbrk malloc(unsigned) main", "sbrk malloc+parse main", "sbrk malloc_mine main", "xmalloc main"} {
		sample := &profile.Sample{Value: []int64{1}, Label: map[string][]string{"process": {"p"}}}
		for frame := range strings.FieldsSeq(frames) {
			l := &profile.Location{ID: uint64(len(source.Location) + 1)}
			for name := range strings.SplitSeq(frame, "+") {
				f := &profile.Function{ID: uint64(len(source.Function) + 1), Name: name}
				source.Function, l.Line = append(source.Function, f), append(l.Line, profile.Line{Function: f})
			}
			source.Location, sample.Location = append(source.Location, l), append(sample.Location, l)
		}
		source.Sample = append(source.Sample, sample)
	}
	source.DropFrames, source.KeepFrames = "malloc.*", ".*_mine"
	requireFolded(t, read(t, rewritten(t, source)), Options{}, "p;main 1\np;main;malloc_mine;sbrk 1\np;main;parse 1\np;main;xmalloc 1\n")
	for _, bad := range []string{"(", strings.Repeat("(.*){999}", 400)} {
		source.DropFrames = bad
		if _, err := Read(bytes.NewReader(rewritten(t, source))); err == nil || !strings.Contains(err.Error(), "drop_frames") {
			t.Errorf("%.20s: %v", bad, err)
		}
	}
}

func TestForeignTimesDoNotWrap(t *testing.T) {
	source := foreign("a/count", "b/seconds")
	source.Sample[0].Value[1] = math.MaxInt64 / 1000
	if _, err := Read(bytes.NewReader(rewritten(t, source))); err == nil || !strings.Contains(err.Error(), "63 bits") {
		t.Error(err)
	}
}

func TestCPUSamplesAreAlsoGivenAsTime(t *testing.T) {
	p := parsedByPprof(t, written(t, Pprof, shop(), Options{}))
	if len(p.SampleType) != 3 || p.SampleType[2].Type != "cpu" || p.SampleType[2].Unit != "nanoseconds" || p.Sample[0].Value[2] != 50*2e6 {
		t.Errorf("got %s", p)
	}
	if p := parsedByPprof(t, written(t, Pprof, shop(), Options{EventsOnly: true})); len(p.SampleType) != 2 {
		t.Errorf("got %s", p)
	}
}
