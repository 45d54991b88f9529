package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/filter"
	"github.com/stackweave/stackweave/userspace/internal/gate"
	"github.com/stackweave/stackweave/userspace/internal/listing"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// view is what report and record print of a profile: its top functions, or the source of some.
type view struct {
	count      int
	order      string
	list       string
	sourceDirs []string

	listed *regexp.Regexp
}

func (v *view) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVarP(&v.count, "top", "n", 20, "print `N` functions, or all if 0")
	flags.StringVar(&v.order, "sort", "self", "order the functions by `COLUMN`: self or total")
	flags.StringVar(&v.list, "list", "", "print the source of the functions that match `REGEX`, with the cost of each line")
	flags.StringArrayVar(&v.sourceDirs, "source-dir", nil, "look for --list's source files in `DIR` too (repeatable)")
}

func (v *view) prepare() (err error) {
	switch {
	case v.order != "self" && v.order != "total":
		return fmt.Errorf("--sort is self or total, not %q", v.order)
	case v.count < 0:
		return errors.New("--top cannot be negative")
	}
	if v.listed, err = filter.Compile(v.list); err != nil {
		return fmt.Errorf("--list: %w", err)
	}
	return checkDirectories("--source-dir", v.sourceDirs)
}

// summary is what a view shows, and the form of --json. Its text is printable.
type summary struct {
	Duration time.Duration   `json:"duration_ns"`
	Events   []*eventSummary `json:"events"`
	Notes    []string        `json:"notes"`

	listed bool
}

type eventSummary struct {
	Event  string        `json:"event"`
	Unit   string        `json:"unit"`
	Period time.Duration `json:"period_ns,omitempty"`
	totals
	// Base is nil except in a difference.
	Base      *totals            `json:"base,omitempty"`
	Functions []topFunction      `json:"functions"`
	Listings  []*listing.Listing `json:"listings,omitempty"`
	Waits     []*wokenWait       `json:"waits,omitempty"`
	Gate      *gate.Verdict      `json:"gate,omitempty"`

	sampleType stack.SampleType
}

type totals struct {
	Total int64 `json:"total"`
	// Kept is what the filters left of it.
	Kept int64 `json:"kept"`
}

func totalsOf(all, kept *stack.Profile, column int) (t totals) {
	for _, sample := range all.Samples {
		t.Total += sample.Values[column]
	}
	for _, sample := range kept.Samples {
		t.Kept += sample.Values[column]
	}
	return t
}

func (e *eventSummary) share(value int64) float64 {
	if e.Total == 0 {
		return 0
	}
	return float64(value) / float64(e.Total)
}

// summarize describes the chosen event, or else each, with the profile's default first.
func (v *view) summarize(all *stack.Profile, options export.Options, keep filter.Filter) (s summary, err error) {
	allBase := options.Base
	if allBase != nil {
		if allBase, err = stacktable.Restate(allBase, all.Types); err != nil {
			return s, err
		}
	}
	p, base := keep.Apply(all), keep.Apply(allBase)
	table, err := stacktable.New(p, stacktable.Options{Event: options.Event, Base: keep.Apply(options.Base)})
	if err != nil {
		return s, err
	}
	s = summary{Duration: p.Duration, Notes: []string{}, listed: v.listed != nil}
	for i, t := range table.Types {
		column := i + stacktable.Column(p, options.Event)
		e := &eventSummary{
			Event: printable.String(t.Event), Unit: printable.String(t.Unit), Period: t.Period, totals: totalsOf(all, p, column), sampleType: t,
		}
		if base != nil {
			e.Base = new(totalsOf(allBase, base, column))
		}
		v.rank(e, table, i)
		if base == nil {
			e.Waits = v.wokenWaits(p, column)
		}
		if v.listed != nil {
			e.Listings = v.listings(p, base, column)
		}
		if t.Event == p.DefaultEvent {
			s.Events = slices.Insert(s.Events, 0, e)
		} else {
			s.Events = append(s.Events, e)
		}
	}
	if v.listed != nil && !slices.ContainsFunc(s.Events, func(e *eventSummary) bool { return len(e.Listings) > 0 }) {
		return s, fmt.Errorf("--list: no function with samples matches %q", v.list)
	}
	for _, note := range p.Notes {
		s.Notes = append(s.Notes, printable.String(note))
	}
	return s, nil
}

func printJSON(w io.Writer, value any) error {
	encoder := printable.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (s summary) print(w io.Writer) error {
	var text bytes.Buffer
	for i, e := range s.Events {
		if i > 0 {
			text.WriteByte('\n')
		}
		e.printHeading(&text, s.Duration)
		if !s.listed {
			e.printTop(&text)
			e.printWokenWaits(&text)
		}
		for _, listing := range e.Listings {
			e.printListing(&text, listing)
		}
	}
	for _, note := range s.Notes {
		fmt.Fprintf(&text, "note: %s\n", note)
	}
	_, err := text.WriteTo(w)
	return err
}

func (e *eventSummary) printHeading(text *bytes.Buffer, duration time.Duration) {
	fmt.Fprintf(text, "%s: %s", e.Event, stacktable.Quantity(e.Total, e.Unit))
	if e.Base != nil {
		fmt.Fprintf(text, ", was %s (%s)", stacktable.Amount(e.Base.Total, e.Unit), signedAmount(e.Total-e.Base.Total, e.Unit))
	} else if duration > 0 {
		fmt.Fprintf(text, " in %s", duration.Round(time.Millisecond))
	}
	if e.Base != nil && (e.Kept != e.Total || e.Base.Kept != e.Base.Total) {
		fmt.Fprintf(text, "; the filters keep %s, was %s", stacktable.Amount(e.Kept, e.Unit), stacktable.Amount(e.Base.Kept, e.Unit))
	} else if e.Kept != e.Total {
		fmt.Fprintf(text, "; the filters keep %s (%.1f%%)", stacktable.Amount(e.Kept, e.Unit), 100*e.share(e.Kept))
	}
	text.WriteByte('\n')
}
