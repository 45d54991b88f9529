package export

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/userspace/stack"
)

func TestPprofRoundTripKeepsEverything(t *testing.T) {
	p := shop()
	lineOnly := &stack.Location{Kind: stack.JIT, Address: 0x7f00, Lines: []stack.Line{{File: "a.js", Line: 3}}}
	p.Samples = append(p.Samples, stack.Sample{Values: []int64{1, 0}, Labels: map[string]string{"process": "x", "thread": "y", "pid": "z", "empty": ""}},
		stack.Sample{Stack: []*stack.Location{lineOnly}, Values: []int64{0, 1}})
	if got := read(t, written(t, Pprof, p, Options{})); !reflect.DeepEqual(got, p) {
		t.Errorf("got %+v\nwant %+v", got, p)
	}
}

func parsedByPprof(t testing.TB, data []byte) *profile.Profile {
	t.Helper()
	p, err := profile.ParseData(data)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPprofsOwnParserAgrees(t *testing.T) {
	p := parsedByPprof(t, written(t, Pprof, shop(), Options{}))
	text := strings.Join(strings.Fields(p.String()), " ")
	for _, want := range []string{
		"Comment: 3 samples were lost.", "PeriodType: cpu nanoseconds Period: 2000000", "cpu-clock/count[dflt] off-cpu/nanoseconds",
		"process:[shop other] unit:[shop.service] pid:[7]", "thread:[worker]", "tid:[11]",
		"shop::Till<int>::add till.h:12:7 s=11(_ZN4shop4TillIiE3addEi) bill shop.cc:54:3 s=50",
		"0x1a4c M=2 libfoo.so+0x1a40", "Data.Map.Internal.insert~", "[incomplete: too deep]",
		"1: 0x1000/0x9000/0x1000 /usr/bin/shop aa11 [FN][FL][LN][IN]", "2: 0x1000/0x4000/0x0 /usr/lib/libfoo.so bb22 [FN]",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, p)
		}
	}
}

func rewritten(t testing.TB, p *profile.Profile) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := p.WriteUncompressed(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestNamesSurviveAToolThatDropsOurFields(t *testing.T) {
	p := read(t, rewritten(t, parsedByPprof(t, written(t, Pprof, shop(), Options{}))))
	requireFolded(t, p, onCPU, shopFolded)
	if !reflect.DeepEqual(p.Types, shop().Types) {
		t.Errorf("types are %v", p.Types)
	}
}

func foreign(types ...string) *profile.Profile {
	function := &profile.Function{ID: 70, Name: "main.work", Filename: "/src/main.go"}
	mapping := &profile.Mapping{ID: 9, Start: 0x400000, Limit: 0x500000, File: "/usr/bin/mill"}
	named := &profile.Location{ID: 1 << 40, Mapping: mapping, Address: 0x401000, Line: []profile.Line{{Function: function, Line: 4}}}
	bare := &profile.Location{ID: 5, Mapping: mapping, Address: 0x402000}
	p := &profile.Profile{
		Function: []*profile.Function{function}, Mapping: []*profile.Mapping{mapping}, Location: []*profile.Location{named, bare},
		Sample: []*profile.Sample{{Location: []*profile.Location{bare, named}, Value: []int64{3, 30}, NumLabel: map[string][]int64{"bytes": {16}}}},
	}
	for _, t := range types {
		name, unit, _ := strings.Cut(t, "/")
		p.SampleType = append(p.SampleType, &profile.ValueType{Type: name, Unit: unit})
	}
	return p
}

func TestForeignCPUProfileHasOneEvent(t *testing.T) {
	source := foreign("samples/count", "cpu/nanoseconds")
	source.PeriodType, source.Period = &profile.ValueType{Type: "cpu", Unit: "nanoseconds"}, 10
	p := read(t, rewritten(t, source))
	requireFolded(t, p, Options{}, "mill;main.work;mill+0x402000 3\n")
	if p.Types[0].Period != 10*time.Nanosecond || p.Samples[0].Stack[1].Kind != stack.Go {
		t.Errorf("got %+v", p)
	}
}

func TestForeignTimesBecomeNanoseconds(t *testing.T) {
	p := read(t, rewritten(t, foreign("contentions/count", "delay/microseconds")))
	requireFolded(t, p, Options{Event: "delay"}, "mill;main.work;mill+0x402000 30000\n")
}

func TestPprofDifferenceIsLabelledAsPprofExpects(t *testing.T) {
	base := shop()
	base.Samples = base.Samples[:1]
	var sum, baseSum int64
	for _, sample := range parsedByPprof(t, written(t, Pprof, shop(), Options{Base: base})).Sample {
		if sum += sample.Value[0]; sample.DiffBaseSample() {
			baseSum += sample.Value[0]
		}
	}
	if sum != 50 || baseSum != -50 || base.Samples[0].Values[0] != 50 {
		t.Errorf("the sum is %d, of which the base has %d", sum, baseSum)
	}
}
