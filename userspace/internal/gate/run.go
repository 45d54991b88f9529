package gate

import (
	"regexp"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// measure is a function's own share, or its share with its callees.
type measure struct {
	function string
	self     bool
}

// sum adds up events. Squares is the sum of their squared values, or a bound on it, which is the variance of Values.
type sum struct{ values, squares float64 }

func (s sum) plus(other sum) sum { return sum{s.values + other.values, s.squares + other.squares} }

// samples returns the number of equal samples that would be as noisy: Kish's effective size.
func (s sum) samples() float64 {
	if s.values == 0 {
		return 0
	}
	return s.values * s.values / s.squares
}

// Run is one event of one recording.
type Run struct {
	all   sum
	parts map[measure]sum
	// counted is set if a value is a number of independent samples, and not a weight such as a time or a size.
	counted bool
}

// A folded file does not say what it counts. One with more than this holds times or periods, as a rule.
const mostUnnamedSamples = 10_000_000

// NewRun takes an event from a profile. The run is empty if the profile lacks it.
func NewRun(p *stack.Profile, event stack.SampleType) (Run, error) {
	run, column := Run{parts: map[measure]sum{}}, stacktable.Find(p.Types, event)
	if column < 0 {
		return run, nil
	}
	table, err := stacktable.New(p, stacktable.Options{Spell: withoutAddress})
	if err != nil {
		return run, err
	}
	_, total := table.Weights(column)
	t := p.Types[column]
	run.counted = t.Unit == "samples" && t.Period > 0 || (t.Event == "samples" || t.Event == "cpu-clock") && t.Unit != "nanoseconds" && total <= mostUnnamedSamples
	selves, totals, lastRow := make([]sum, len(table.Frames)), make([]sum, len(table.Frames)), make([]int, len(table.Frames))
	for i, row := range table.Rows {
		value := float64(max(row.Values[column], 0))
		// All of a stack's weight may have come from one event.
		events := sum{value, value * value}
		if run.counted {
			events.squares = value
		}
		leaf := row.Frames[len(row.Frames)-1]
		run.all, selves[leaf] = run.all.plus(events), selves[leaf].plus(events)
		for _, id := range row.Frames {
			if lastRow[id] != i+1 {
				lastRow[id], totals[id] = i+1, totals[id].plus(events)
			}
		}
	}
	for id, frame := range table.Frames {
		if frame.Kind != stacktable.Process {
			run.parts[measure{frame.Name, true}], run.parts[measure{frame.Name, false}] = selves[id], totals[id]
		}
	}
	return run, nil
}

var address = regexp.MustCompile(`(^|\+)0x[0-9a-f]+`)

// withoutAddress makes one function of a file's unnamed code, whose addresses change with each build or run.
func withoutAddress(name string) string {
	if !strings.Contains(name, "0x") {
		return name
	}
	return address.ReplaceAllString(name, "${1}0x*")
}

// side is the runs before or after a change, and their sum.
type side struct {
	Run
	runs []Run
}

func newSide(runs []Run) side {
	s := side{Run: Run{parts: map[measure]sum{}, counted: true}}
	for _, run := range runs {
		if run.all.values == 0 {
			continue
		}
		s.runs, s.all, s.counted = append(s.runs, run), s.all.plus(run.all), s.counted && run.counted
		for m, part := range run.parts {
			s.parts[m] = s.parts[m].plus(part)
		}
	}
	return s
}

func (r Run) share(m measure) float64 { return r.parts[m].values / r.all.values }

func (s side) shares(m measure) (shares []float64) {
	for _, run := range s.runs {
		shares = append(shares, run.share(m))
	}
	return shares
}

// variance returns that of a share whose true value is p: the larger of what the events that were seen give, and what
// so many equal samples would. The first alone is too small where a function happened not to be seen.
func (r Run) variance(m measure, p float64) float64 {
	in := r.parts[m].squares
	seen := (in*(1-p)*(1-p) + (r.all.squares-in)*p*p) / (r.all.values * r.all.values)
	return max(seen, p*(1-p)/r.all.samples())
}
