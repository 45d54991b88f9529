package gate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

func TestQuantilesAreThoseOfTheTables(t *testing.T) {
	for freedom, want := range map[int]float64{1: 318.309, 2: 22.327, 4: 7.173, 5: 5.893, 8: 4.501, 30: 3.385} {
		if got := studentQuantile(0.001, freedom); math.Abs(got-want) > 0.001 {
			t.Errorf("t with %d degrees is %v, want %v", freedom, got, want)
		}
	}
	if got := normalQuantile(0.001); math.Abs(got-3.090) > 0.001 {
		t.Errorf("z is %v", got)
	}
}

// program draws events from some functions, whose shares fall off as a real program's do.
type program struct {
	event     stack.SampleType
	functions int
	weight    func(*rand.Rand) int64
}

// record gives one more function a share of the events.
func (p program) record(t *testing.T, random *rand.Rand, runs, events int, planted float64) (recorded []Run) {
	for range runs {
		values := map[int]int64{}
		for range events {
			function := int(math.Pow(float64(p.functions), random.Float64()))
			if random.Float64() < planted {
				function = 0
			}
			values[function] += p.weight(random)
		}
		profile := &stack.Profile{Types: []stack.SampleType{p.event}}
		for function := range p.functions {
			if values[function] != 0 {
				leaf := &stack.Location{Lines: []stack.Line{{Function: fmt.Sprint("f", function)}}}
				profile.Samples = append(profile.Samples, stack.Sample{Stack: []*stack.Location{leaf}, Values: []int64{values[function]}})
			}
		}
		run, err := NewRun(profile, p.event)
		if err != nil {
			t.Fatal(err)
		}
		recorded = append(recorded, run)
	}
	return recorded
}

func TestFalseAlarmsAreRareAndARegressionIsFound(t *testing.T) {
	cpu := program{stack.SampleType{Event: "cpu-clock", Unit: "samples", Period: time.Millisecond}, 50, func(*rand.Rand) int64 { return 1 }}
	// A few long sleeps among many short ones.
	sleeps := program{stack.SampleType{Event: "off-cpu", Unit: "nanoseconds"}, 50, func(r *rand.Rand) int64 { return int64(1e6 * math.Exp(1.5*r.NormFloat64())) }}
	const trials = 200
	for _, c := range []struct {
		program
		runs, events, baseEvents int
		planted                  float64
	}{
		{cpu, 1, 40, 40, 0.7}, {cpu, 1, 500, 500, 0.15}, {cpu, 1, 3000, 40, 0.5}, {cpu, 1, 40, 3000, 0.6}, {cpu, 3, 300, 300, 0.4},
		{sleeps, 5, 400, 400, 0.5}, {sleeps, 3, 20, 20, 0}, {sleeps, 1, 400, 400, 0},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		alarms, found := 0, 0
		for range trials {
			base := c.record(t, random, c.runs, c.baseEvents, 0)
			// With no limit, the statistic stands alone.
			if len(Judge(c.record(t, random, c.runs, c.events, 0), base, 0).Grown) > 0 {
				alarms++
			}
			if grown := Judge(c.record(t, random, c.runs, c.events, c.planted), base, 0.05).Grown; len(grown) > 0 && grown[0].Function == "f0" {
				found++
			}
		}
		if alarms > 2*trials*falseAlarms || c.planted > 0 && found < trials*9/10 {
			t.Errorf("%s, %d runs of %d and %d events: %d false alarms and %d found in %d", c.event.Event, c.runs, c.events, c.baseEvents, alarms, found, trials)
		}
	}
}
