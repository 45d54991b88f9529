package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/stackweave/stackweave/userspace/internal/gate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// gateFailed sets a regression apart from a mistake, which is 1, and from a crash of Go's, which is 2.
const gateFailed = exitStatus(3)

// percentage is a flag such as 5%.
type percentage float64

func (p *percentage) Type() string   { return "percentage" }
func (p *percentage) String() string { return strconv.FormatFloat(float64(*p), 'g', -1, 64) }

func (p *percentage) Set(text string) error {
	// Without the sign, 0.5 could be half a point or half the profile.
	digits, hasSign := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if inRange := value >= 0 && value < 100; err != nil || !hasSign || !inRange {
		return errors.New("want a share from 0% to below 100%, such as 5%")
	}
	*p = percentage(value)
	return nil
}

// judge gives each event of a summary its verdict.
func (r *report) judge(s summary, in inputs) error {
	for _, e := range s.Events {
		var sides [2][]gate.Run
		for side, profiles := range [...][]*stack.Profile{in.runs, in.baseRuns} {
			for _, p := range profiles {
				run, err := gate.NewRun(r.filter.Apply(p), e.sampleType)
				if err != nil {
					return err
				}
				sides[side] = append(sides[side], run)
			}
		}
		e.Gate = new(gate.Judge(sides[0], sides[1], float64(r.failAbove)/100))
	}
	return nil
}

func (s summary) failsGate() bool {
	return slices.ContainsFunc(s.Events, func(e *eventSummary) bool { return e.Gate != nil && len(e.Gate.Grown) > 0 })
}

// printVerdicts names what grew. An event that could not be judged passes, with a warning.
func (r *report) printVerdicts(w, warnings io.Writer, s summary) error {
	var text bytes.Buffer
	for _, e := range s.Events {
		switch verdict := e.Gate; {
		case !verdict.Judged:
			_, _ = fmt.Fprintf(warnings, "stackweave: warning: %s was not judged: each side needs %d samples of a CPU clock, or %d recordings of another event\n",
				e.Event, gate.MinSamples, gate.MinRuns)
		case len(verdict.Grown) > 0:
			fmt.Fprintf(&text, "\nFAIL %s: these shares grew by more than %s points, and by more than noise explains\n", e.Event, &r.failAbove)
			printGrowths(&text, verdict.Grown)
		case len(verdict.Unsure) > 0:
			fmt.Fprintf(&text, "\nok %s: what grew by more than %s points is within the noise, of up to %.1f; record for longer to tell\n",
				e.Event, &r.failAbove, 100*slices.MaxFunc(verdict.Unsure, func(a, b gate.Growth) int { return cmp.Compare(a.Noise, b.Noise) }).Noise)
		default:
			fmt.Fprintf(&text, "\nok %s: no share grew by more than %s points\n", e.Event, &r.failAbove)
		}
	}
	_, err := text.WriteTo(w)
	return err
}

func printGrowths(text *bytes.Buffer, growths []gate.Growth) {
	columns := tabwriter.NewWriter(text, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprint(columns, "share\twas\tnow\tgrowth\tnoise\t  function\n")
	for _, g := range growths {
		_, _ = fmt.Fprintf(columns, "%s\t%.1f%%\t%.1f%%\t%+.1f\t%.1f\t  %s\n", g.Measure, 100*g.Base, 100*g.Share, 100*(g.Share-g.Base), 100*g.Noise, g.Function)
	}
	_ = columns.Flush() // into memory
}
