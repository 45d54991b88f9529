package aggregate

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/stack"
)

var (
	roomy = Options{MaxBytes: 1 << 30, MaxFrames: 1 << 30}
	clock = stack.SampleType{Event: "cpu-clock", Unit: "samples", Period: time.Second / 19}
)

// sample takes a folded stack. Every frame gets a location of its own, at an address of its own.
func sample(folded string, values ...int64) stack.Sample {
	names := strings.Split(folded, ";")
	s := stack.Sample{Process: names[0], Values: values, PID: 7}
	for _, name := range slices.Backward(names[1:]) {
		location := &stack.Location{Address: rand.Uint64(), Lines: []stack.Line{{Function: name, Line: 3}}}
		if name[0] == '[' {
			location = stack.NewMarker(strings.Trim(name, "[]"))
		}
		s.Stack = append(s.Stack, location)
	}
	return s
}

func fold(profile *stack.Profile, column int) map[string]int64 {
	folded := map[string]int64{}
	for _, s := range profile.Samples {
		text := s.Process
		for _, location := range slices.Backward(s.Stack) {
			text += ";" + location.Name(0)
		}
		if s.Values[column] != 0 {
			folded[text] += s.Values[column]
		}
	}
	return folded
}

func sumOf(options Options, profiles ...*stack.Profile) *stack.Profile {
	table := New(options)
	for _, profile := range profiles {
		table.Add(profile, Filter{})
	}
	return table.Profile()
}

// randomProfile has three processes. The greater the width, the more functions their stacks are drawn from.
func randomProfile(random *rand.Rand, samples, width int) *stack.Profile {
	profile := &stack.Profile{Types: []stack.SampleType{clock}}
	for range samples {
		folded := "p" + strconv.Itoa(random.IntN(3))
		for range random.IntN(12) {
			folded += ";f" + strconv.Itoa(int(random.ExpFloat64()*float64(width)))
		}
		profile.Samples = append(profile.Samples, sample(folded, 1+random.Int64N(3)))
	}
	return profile
}

func TestSumEqualsThatOfAMap(t *testing.T) {
	random, sum, want := rand.New(rand.NewPCG(1, 1)), New(roomy), map[string]int64{}
	for range 20 {
		profile := randomProfile(random, 300, 1)
		sum.Add(profile, Filter{})
		for folded, value := range fold(profile, 0) {
			want[folded] += value
		}
	}
	got := sum.Profile()
	if !maps.Equal(fold(got, 0), want) || len(got.Samples) != len(want) {
		t.Errorf("%d samples differ from the %d wanted", len(got.Samples), len(want))
	}
}

// inclusive gives each path from a root the total of the stacks that pass through it.
func inclusive(folded map[string]int64) map[string]int64 {
	totals := map[string]int64{}
	for text, value := range folded {
		for end := len(text); end > 0; end = strings.LastIndexByte(text[:end], ';') {
			totals[text[:end]] += value
		}
	}
	return totals
}

func TestCoarseningKeepsTotalsAndInventsNothing(t *testing.T) {
	for name, options := range map[string]Options{
		"frames": {MaxBytes: 1 << 30, MaxFrames: 5000}, "memory": {MaxBytes: 200 << 10, MaxFrames: 1 << 30},
	} {
		t.Run(name, func(t *testing.T) {
			profile := randomProfile(rand.New(rand.NewPCG(2, 2)), 20_000, 5)
			profile.Samples = slices.Insert(profile.Samples, 10_000,
				sample("p0;main;hot;hotter", 5000), sample("quiet;main;seldom", 1), sample("p1;[incomplete: too deep];g", 1))
			sum := New(options)
			sum.Add(profile, Filter{})
			if bytes := sum.bytes(); bytes > options.MaxBytes+1000 {
				t.Errorf("holds %d bytes", bytes)
			}
			pruned, frames := sum.Profile(), 0
			for _, s := range pruned.Samples {
				frames += len(s.Stack)
			}
			if frames > options.MaxFrames || frames < 2500 {
				t.Errorf("%d frames", frames)
			}
			got, want := inclusive(fold(pruned, 0)), inclusive(fold(profile, 0))
			for _, path := range []string{"p0", "p1", "p2", "p0;main;hot;hotter", "quiet;main;seldom", "p1;[incomplete: too deep]"} {
				if got[path] != want[path] {
					t.Errorf("%s has %d, want %d", path, got[path], want[path])
				}
			}
			before := fold(profile, 0)
			for text := range fold(pruned, 0) {
				if before[text] == 0 {
					t.Fatalf("%s was never sampled", text)
				}
			}
			// Both a caller's total and a leaf's own share survive, though nearly every stack of theirs is light.
			for _, pattern := range []string{"^p1;f0;", ";f0$", ";f1$", ";f4;"} {
				was, is := testkit.Folded(before).Matching(pattern).Total(), testkit.Folded(fold(pruned, 0)).Matching(pattern).Total()
				if is < was*4/5 || is > was*6/5 {
					t.Errorf("%s has %d, and had %d", pattern, is, was)
				}
			}
			if !slices.Equal(pruned.Notes, CoarseStacks.notes()) {
				t.Errorf("notes: %q", pruned.Notes)
			}
		})
	}
}

func TestDeepStacksGiveWayFirst(t *testing.T) {
	profile := &stack.Profile{Types: []stack.SampleType{clock}}
	for i := range 300 {
		profile.Samples = append(profile.Samples, sample(fmt.Sprint("deep", strings.Repeat(";f", 300), ";g", i), 1), sample(fmt.Sprint("flat;main;g", i), 1))
	}
	got := testkit.Folded(fold(sumOf(Options{MaxBytes: 1 << 30, MaxFrames: 10_000}, profile), 0))
	if flat, deep := got.Matching("^flat;"), got.Matching("^deep;"); len(flat) != 300 || len(deep) > 33 || deep.Total() != 300 {
		t.Errorf("%d shallow stacks and %d deep ones", len(flat), len(deep))
	}
}

func TestFilterAndDetail(t *testing.T) {
	profile := &stack.Profile{
		Types:   []stack.SampleType{clock, {Event: "crash", Unit: "count"}},
		Samples: []stack.Sample{sample("a;f", 2, 0), sample("a;f", 3, 1), sample("b;g", 5, 1)},
	}
	for _, detail := range []bool{false, true} {
		options := roomy
		if detail {
			options.Detail = Addresses
		}
		sum := New(options)
		sum.Add(profile, Filter{Event: "cpu-clock", Owner: func(s *stack.Sample) bool { return s.Process == "a" }})
		got := sum.Profile()
		first := got.Samples[0]
		if len(got.Types) != 1 || !maps.Equal(fold(got, 0), map[string]int64{"a;f": 5}) {
			t.Errorf("got %v", fold(got, 0))
		}
		if (len(got.Samples) == 2) != detail || (first.PID == 7) != detail || (first.Stack[0].Lines[0].Line == 3) != detail {
			t.Errorf("detail %t: %d samples, the first %+v", detail, len(got.Samples), first)
		}
	}
}

func TestDifferentRatesAddUpAsTime(t *testing.T) {
	slow := &stack.Profile{Types: []stack.SampleType{clock}}
	for i := range 19 {
		slow.Samples = append(slow.Samples, sample(fmt.Sprint("a;f", i), 1))
	}
	fast := stack.SampleType{Event: "cpu-clock", Unit: "samples", Period: time.Second / 99}
	got := sumOf(roomy, slow, &stack.Profile{Types: []stack.SampleType{fast}, Samples: []stack.Sample{sample("b;g", 99)}})
	if totals := inclusive(fold(got, 0)); got.Types[0] != fast || totals["a"] != 99 || totals["b"] != 99 {
		t.Errorf("a second of each became %d and %d of %v", totals["a"], totals["b"], got.Types)
	}
}

func TestProcessesAreBounded(t *testing.T) {
	profile := &stack.Profile{Types: []stack.SampleType{clock}}
	for i := range maxProcesses + 500 {
		profile.Samples = append(profile.Samples, sample(fmt.Sprint("p", i, ";f"), 1))
	}
	sum := sumOf(Options{MaxBytes: 1 << 20, MaxFrames: 1000}, profile)
	if totals := inclusive(fold(sum, 0)); totals["[rare]"] != 500 || totals["p0"] != 1 {
		t.Errorf("%d left over, and %d for the first", totals["[rare]"], totals["p0"])
	}
}

func TestNotesOnNamingAreNotCrowdedOut(t *testing.T) {
	deferred := &stack.Location{Object: &stack.Object{Path: "/a", Excerpt: "e"}, Address: 1}
	profile := &stack.Profile{Types: []stack.SampleType{clock}, Samples: []stack.Sample{{Stack: []*stack.Location{deferred}, Values: []int64{1}}}}
	for i := range 2 * maxNotes {
		profile.Notes = append(profile.Notes, fmt.Sprint("note ", i))
	}
	options := roomy
	options.Name = func([]*stack.Location) []string { return []string{"no names"} }
	if notes := sumOf(options, profile).Notes; len(notes) != maxNotes || !slices.Contains(notes, "no names") {
		t.Errorf("the notes are %q", notes)
	}
}

// There are enough locations for numbers of one, two and three bytes in a path.
func TestPackedLocationsComeBackWhole(t *testing.T) {
	const count = 20_000
	objects := []*stack.Object{nil, {Path: "/a", BuildID: "aa", Limit: 9, Note: "n"}, {Path: "/b", FileHash: "bb", Excerpt: "e"}}
	locations := make([]*stack.Location, count)
	profile := &stack.Profile{Types: []stack.SampleType{{Event: "e", Unit: "count"}}}
	for i := range locations {
		n := uint64(i)
		l := &stack.Location{Kind: stack.Kind(i % 7), Object: objects[i%3], Address: n << 40, FunctionStart: n, FunctionEnd: ^n, Approximate: i%2 == 0}
		for depth := range i % 4 {
			l.Lines = append(l.Lines, stack.Line{Function: fmt.Sprint("f", i/8), SystemName: "\xff", Package: "p", Line: -i, Column: depth, StartLine: i})
		}
		locations[i] = l
		profile.Samples = append(profile.Samples, stack.Sample{Stack: []*stack.Location{l, locations[i/2], locations[i/4]}, Values: []int64{int64(i + 1)}})
	}
	options := roomy
	options.Detail = Everything
	got := sumOf(options, profile).Samples
	for _, sample := range got {
		if want := profile.Samples[sample.Values[0]-1].Stack; !reflect.DeepEqual(sample.Stack, want) {
			t.Fatalf("the stack of %+v came back as that of %+v", want[0], sample.Stack[0])
		}
	}
	if len(got) != count {
		t.Errorf("%d stacks came back", len(got))
	}
}
