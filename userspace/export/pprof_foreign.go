package export

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/userspace/internal/filter"
	"github.com/stackweave/stackweave/userspace/stack"
)

// adoptTypes restates the types of another profiler's file in our terms. Chosen is its default_sample_type.
func adoptTypes(p *stack.Profile, clock stack.SampleType, chosen string) error {
	period := clock.Period * timeUnit(clock.Unit)
	isCPU := clock.Event == "cpu" && period > 0
	// The usual CPU profile states each sample twice, as a count and as a time. So does one of ours that a tool rewrote.
	if last := len(p.Types) - 1; isCPU && p.Types[last].Event == cpuTime.Event &&
		(last == 1 && p.Types[0].Event == "samples" || clockColumn(p.Types) >= 0) {
		dropLastType(p)
	}
	shown := slices.IndexFunc(p.Types, func(t stack.SampleType) bool { return t.Event == chosen })
	if shown < 0 {
		shown = len(p.Types) - 1 // as profile.proto says
	}
	for column := range p.Types {
		t := &p.Types[column]
		if isCPU && t.Unit == "count" && (t.Event == "samples" || t.Event == "cpu-clock") {
			*t = stack.SampleType{Event: "cpu-clock", Unit: "samples", Period: period}
		} else if unit := timeUnit(t.Unit); unit > time.Nanosecond {
			if !scalable(p.Samples, column, int64(unit)) {
				return errors.New("the values add up to more nanoseconds than 63 bits hold")
			}
			t.Unit = "nanoseconds"
			scaleColumn(p.Samples, column, int64(unit))
		}
	}
	if len(p.Types) > 1 {
		p.DefaultEvent = p.Types[shown].Event
	}
	return nil
}

func dropLastType(p *stack.Profile) {
	last := len(p.Types) - 1
	p.Types = p.Types[:last]
	for i := range p.Samples {
		p.Samples[i].Values = p.Samples[i].Values[:last:last]
	}
}

// scalable reports whether the sum of a column still fits when it is multiplied by a positive factor.
func scalable(samples []stack.Sample, column int, factor int64) bool {
	room := math.MaxInt64 / factor
	for i := range samples {
		value := samples[i].Values[column]
		if value > room || value < -room {
			return false
		}
		room -= max(value, -value)
	}
	return true
}

func timeUnit(unit string) time.Duration {
	switch unit {
	case "nanoseconds":
		return time.Nanosecond
	case "microseconds":
		return time.Microsecond
	case "milliseconds":
		return time.Millisecond
	case "seconds":
		return time.Second
	}
	return 0
}

// dropFrames obeys a file's drop_frames and keep_frames, with which heap profilers hide their allocators.
// pprof's own Prune decides, on a copy of the stacks that has only names. Nobody else may hold the locations yet.
func dropFrames(p *stack.Profile, drop, keep string) error {
	if drop == "" {
		return nil
	}
	dropped, dropErr := wholeName(drop)
	kept, keepErr := wholeName(keep)
	if err := cmp.Or(dropErr, keepErr); err != nil {
		return fmt.Errorf("drop_frames or keep_frames: %w", err)
	}
	var named profile.Profile
	twins := map[*stack.Location]*profile.Location{}
	for _, sample := range p.Samples {
		frames := make([]*profile.Location, len(sample.Stack))
		for i, l := range sample.Stack {
			if twins[l] == nil {
				twins[l] = &profile.Location{ID: uint64(len(twins) + 1)}
				for _, line := range l.Lines {
					twins[l].Line = append(twins[l].Line, profile.Line{Function: &profile.Function{Name: line.Function}})
				}
				named.Location = append(named.Location, twins[l])
			}
			frames[i] = twins[l]
		}
		named.Sample = append(named.Sample, &profile.Sample{Location: frames})
	}
	// Prune only ever takes from the leaf's end, of a stack and of a location's inlined calls.
	named.Prune(dropped, kept)
	for l, twin := range twins {
		l.Lines = l.Lines[len(l.Lines)-len(twin.Line):]
	}
	for i, twin := range named.Sample {
		frames := p.Samples[i].Stack
		p.Samples[i].Stack = frames[len(frames)-len(twin.Location):]
	}
	return nil
}

func wholeName(expression string) (*regexp.Regexp, error) {
	if expression == "" {
		return nil, nil
	}
	return filter.Compile("^(" + expression + ")$")
}
