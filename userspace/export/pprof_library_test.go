package export

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"

	"github.com/stackweave/stackweave/userspace/stack"
)

// interval is a random profile that has only what pprof itself has a place for.
func interval(seed uint64, samples int) *stack.Profile {
	random := rand.New(rand.NewPCG(seed, 0))
	objects, locations := make([]*stack.Object, 20), make([]*stack.Location, 2*samples)
	for i := range objects {
		objects[i] = &stack.Object{Path: fmt.Sprintf("/lib/lib%d.so", i), BuildID: fmt.Sprintf("%040x", random.Uint64()), Start: 0x1000, Limit: 1 << 30, Offset: uint64(i) << 12}
	}
	for i := range locations {
		l := &stack.Location{Object: objects[random.IntN(len(objects))], Address: 0x1000 + uint64(i)}
		for range 1 + random.IntN(4)/2 {
			f := random.IntN(1 + samples/2)
			l.Lines = append(l.Lines, stack.Line{
				Function: fmt.Sprintf("shop::till%d::add", f), SystemName: fmt.Sprintf("_ZN4shop4till%d3addEv", f), File: fmt.Sprintf("/src/shop/%d.cc", f/20),
				StartLine: f, Line: f + random.IntN(50), Column: random.IntN(80),
			})
		}
		locations[i] = l
	}
	labels := []map[string]string{nil, {"unit": "shop.service"}, {"container": "till", "pod": "till-0", "namespace": "shop"}}
	p := &stack.Profile{Types: shop().Types, Start: time.Unix(1_700_000_000, int64(seed)), Duration: time.Minute, Notes: []string{"a note"}}
	for range samples {
		pid := 1 + random.IntN(50)
		sample := stack.Sample{Values: []int64{random.Int64N(20), random.Int64N(1e9)}, Process: fmt.Sprint("p", pid), PID: pid, Labels: labels[pid%len(labels)]}
		for range 1 + random.IntN(50) {
			sample.Stack = append(sample.Stack, locations[random.IntN(1+random.IntN(len(locations)))])
		}
		p.Samples = append(p.Samples, sample)
	}
	return p
}

// toLibrary and fromLibrary are what the package would need in place of its own writer and reader.
func toLibrary(p *stack.Profile) *profile.Profile {
	out := &profile.Profile{
		PeriodType: &profile.ValueType{Type: "cpu", Unit: "nanoseconds"}, Period: int64(p.Types[0].Period), DefaultSampleType: p.Types[0].Event,
		TimeNanos: p.Start.UnixNano(), DurationNanos: int64(p.Duration), Comments: p.Notes,
	}
	for _, t := range p.Types {
		out.SampleType = append(out.SampleType, &profile.ValueType{Type: t.Event, Unit: standardUnit(t)})
	}
	mappings, functions, locations := map[*stack.Object]*profile.Mapping{}, map[stack.Line]*profile.Function{}, map[*stack.Location]*profile.Location{}
	add := func(l *stack.Location) *profile.Location {
		if o := l.Object; mappings[o] == nil {
			mappings[o] = &profile.Mapping{ID: uint64(len(mappings) + 1), File: o.Path, BuildID: o.BuildID, Start: o.Start, Limit: o.Limit, Offset: o.Offset}
			out.Mapping = append(out.Mapping, mappings[o])
		}
		location := &profile.Location{ID: uint64(len(locations) + 1), Mapping: mappings[l.Object], Address: l.Address}
		for _, line := range l.Lines {
			f := line
			if f.Line, f.Column = 0, 0; functions[f] == nil {
				functions[f] = &profile.Function{ID: uint64(len(functions) + 1), Name: f.Function, SystemName: f.SystemName, Filename: f.File, StartLine: int64(f.StartLine)}
				out.Function = append(out.Function, functions[f])
			}
			location.Line = append(location.Line, profile.Line{Function: functions[f], Line: int64(line.Line), Column: int64(line.Column)})
		}
		locations[l], out.Location = location, append(out.Location, location)
		return location
	}
	for _, s := range p.Samples {
		sample := &profile.Sample{
			Value: s.Values, Location: make([]*profile.Location, len(s.Stack)),
			Label: map[string][]string{"process": {s.Process}}, NumLabel: map[string][]int64{"pid": {int64(s.PID)}},
		}
		for key, value := range s.Labels {
			sample.Label[key] = []string{value}
		}
		for i, l := range s.Stack {
			if sample.Location[i] = locations[l]; sample.Location[i] == nil {
				sample.Location[i] = add(l)
			}
		}
		out.Sample = append(out.Sample, sample)
	}
	return out
}

func fromLibrary(in *profile.Profile) *stack.Profile {
	p := &stack.Profile{Start: time.Unix(0, in.TimeNanos), Duration: time.Duration(in.DurationNanos), Notes: in.Comments, Samples: make([]stack.Sample, len(in.Sample))}
	for _, t := range in.SampleType {
		if t.Unit == "count" {
			p.Types = append(p.Types, stack.SampleType{Event: t.Type, Unit: "samples", Period: time.Duration(in.Period)})
		} else {
			p.Types = append(p.Types, stack.SampleType{Event: t.Type, Unit: t.Unit})
		}
	}
	objects, locations := map[*profile.Mapping]*stack.Object{}, make([]stack.Location, len(in.Location)+1)
	for _, m := range in.Mapping {
		objects[m] = &stack.Object{Path: m.File, BuildID: m.BuildID, Start: m.Start, Limit: m.Limit, Offset: m.Offset}
	}
	for _, l := range in.Location {
		location := &locations[l.ID]
		location.Object, location.Address = objects[l.Mapping], l.Address
		for _, line := range l.Line {
			f := line.Function
			location.Lines = append(location.Lines, stack.Line{
				Function: f.Name, SystemName: f.SystemName, File: f.Filename, StartLine: int(f.StartLine), Line: int(line.Line), Column: int(line.Column),
			})
		}
	}
	labelsOf := map[int]map[string]string{}
	for i, s := range in.Sample {
		pid := int(s.NumLabel["pid"][0])
		if labelsOf[pid] == nil && len(s.Label) > 1 {
			labelsOf[pid] = map[string]string{}
			for key, values := range s.Label {
				labelsOf[pid][key] = values[0]
			}
			delete(labelsOf[pid], "process")
		}
		p.Samples[i] = stack.Sample{Values: s.Value, Process: s.Label["process"][0], PID: pid, Labels: labelsOf[pid], Stack: make([]*stack.Location, len(s.Location))}
		for depth, l := range s.Location {
			p.Samples[i].Stack[depth] = &locations[l.ID]
		}
	}
	return p
}

func TestWeAndTheLibraryReadEachOther(t *testing.T) {
	for seed := range uint64(20) {
		p := interval(seed, 1+10*int(seed))
		if got := fromLibrary(parsedByPprof(t, written(t, Pprof, p, Options{EventsOnly: true}))); !reflect.DeepEqual(got, p) {
			t.Errorf("seed %d: the library reads another profile than we wrote", seed)
		}
		p.DefaultEvent = p.Types[0].Event
		if got := read(t, rewritten(t, toLibrary(p))); !reflect.DeepEqual(got, p) {
			t.Errorf("seed %d: we read another profile than the library wrote", seed)
		}
	}
}

// BenchmarkPprof is why pprof is read and written by hand. Both sides use our decompressor and our compressor.
func BenchmarkPprof(b *testing.B) {
	p := interval(1, 5000)
	data := written(b, Pprof, p, Options{EventsOnly: true})
	for _, c := range []struct {
		name string
		work func() error
	}{
		{"write/ours", func() error { return Write(io.Discard, Pprof, p, Options{EventsOnly: true}) }},
		{"write/library", func() error {
			zipped := compressors.Get().(*gzip.Writer)
			defer compressors.Put(zipped)
			zipped.Reset(io.Discard)
			return errors.Join(toLibrary(p).WriteUncompressed(zipped), zipped.Close())
		}},
		{"read/ours", func() error { _, err := Read(bytes.NewReader(data)); return err }},
		{"read/library", func() error {
			unzipped, err := gzip.NewReader(bytes.NewReader(data))
			if err != nil {
				return err
			}
			parsed, err := profile.Parse(unzipped)
			if err == nil {
				fromLibrary(parsed)
			}
			return err
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			before := cpuUsed()
			for b.Loop() {
				if err := c.work(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((cpuUsed()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

// cpuUsed includes the garbage collector's threads, and leaves out what other programs take.
func cpuUsed() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
