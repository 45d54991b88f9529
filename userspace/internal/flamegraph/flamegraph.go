// Package flamegraph draws profiles: as a picture, as a page, and as a component that other pages can mount.
package flamegraph

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strconv"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Options adjusts a flame graph.
type Options struct {
	Title string
	// Event is the event to show first.
	Event string
	// Base, if set, makes the graph a difference against it.
	Base *stack.Profile
	// Sources holds lines of source for a page, by file and number. Its text must be printable.
	Sources map[string]map[int]string
	// Rates says that each profile's duration is all the time that was sampled. The page then gives rates, such as
	// cores, and compares by them.
	Rates bool
}

func (o Options) title() string { return printable.String(cmp.Or(o.Title, "Stackweave")) }

// header and the rows that follow it are the FlameData of profile.js.
type header struct {
	Title        string   `json:"title"`
	Start        int64    `json:"start"`
	Duration     int64    `json:"duration"`
	BaseDuration int64    `json:"baseDuration"`
	Rates        bool     `json:"rates"`
	Notes        []string `json:"notes"`
	Events       []event  `json:"events"`
	Event        int      `json:"event"`
	Difference   bool     `json:"difference"`
	Kinds        []kind   `json:"kinds"`
	Strings      []string `json:"strings"`
	Frames       []int    `json:"frames"`

	Sources map[string]map[int]string `json:"sources,omitempty"`
	*divisions
}

type event struct {
	Name     string  `json:"name"`
	Unit     string  `json:"unit"`
	Period   int64   `json:"period"`
	Gauge    bool    `json:"gauge"`
	Restated float64 `json:"restated"`
}

func newHeader(p *stack.Profile, t *stacktable.Table, options Options) *header {
	h := &header{
		Title: options.title(), Duration: int64(p.Duration), Event: stacktable.Column(p, options.Event),
		Rates: options.Rates, Sources: options.Sources, Difference: t.Difference,
		Kinds: kinds[:], Notes: []string{}, Events: []event{}, Strings: []string{}, Frames: []int{},
	}
	if !p.Start.IsZero() {
		h.Start = p.Start.UnixMilli()
	}
	for _, note := range p.Notes {
		h.Notes = append(h.Notes, printable.String(note))
	}
	if options.Base != nil {
		h.BaseDuration = int64(options.Base.Duration)
		for _, note := range options.Base.Notes {
			h.Notes = append(h.Notes, "Baseline: "+printable.String(note))
		}
	}
	for _, t := range t.Types {
		h.Events = append(h.Events, event{printable.String(t.Event), printable.String(t.Unit), int64(t.Period), t.Gauge, restated(options.Base, t)})
	}
	indexes := map[string]int{}
	for _, f := range t.Frames {
		for _, text := range [...]string{f.Name, f.Object, f.Package, f.File} {
			index, known := indexes[text]
			if !known {
				index = len(h.Strings)
				indexes[text], h.Strings = index, append(h.Strings, text)
			}
			h.Frames = append(h.Frames, index)
		}
		h.Frames = append(h.Frames, f.Line, int(f.Kind), ownLength(f.Name))
	}
	return h
}

// restated returns what a base's values are multiplied by to be of a type.
func restated(base *stack.Profile, t stack.SampleType) float64 {
	if base == nil {
		return 1
	}
	at := stacktable.Find(base.Types, t)
	if at < 0 || base.Types[at].Period == 0 || t.Period == 0 {
		return 1
	}
	return float64(base.Types[at].Period) / float64(t.Period)
}

// WriteData writes the JSON that Flamegraph.mount takes. It has no "<", so it may stand in a script element.
func WriteData(w io.Writer, p *stack.Profile, options Options) error {
	return writeData(w, p, options, false)
}

// writeData adds the divisions of the rows for a page that has nobody to ask for another range or label.
func writeData(w io.Writer, p *stack.Profile, options Options, standsAlone bool) error {
	var sums timeline.Sums
	if standsAlone && p.Timeline != nil && options.Base == nil {
		sums = timeline.Sum(p.Timeline, slices.ContainsFunc(p.Samples, func(s stack.Sample) bool { return s.TID != 0 }))
		p = withUntimed(sums.Profile, p)
	}
	divided := standsAlone && (sums.Profile != nil || hasContexts(p) || hasContexts(options.Base))
	t, err := stacktable.New(p, stacktable.Options{Base: options.Base, ByLine: true, Locate: divided})
	if err != nil {
		return err
	}
	h := newHeader(p, t, options)
	if sums.Profile != nil {
		h.divisions = newDivisions()
		h.addTimeline(sums, t)
		h.addLabelled(p, nil, t, len(sums.Samples))
	} else if divided {
		h.divisions = newDivisions()
		h.addLabelled(p, options.Base, t, 0)
	}
	text, err := printable.Marshal(h)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	text = append(text[:len(text)-1], `,"rows":[`...)
	var previous []int32
	for _, row := range t.Rows {
		text = appendRow(text, row, previous)
		if _, err := out.Write(text); err != nil {
			return err
		}
		text, previous = append(text[:0], ','), row.Frames
	}
	if len(t.Rows) == 0 {
		_, _ = out.Write(text)
	}
	_, _ = out.WriteString("]}")
	return out.Flush()
}

// appendRow leaves out the frames that a row shares with the one before it.
func appendRow(text []byte, row stacktable.Row, previous []int32) []byte {
	shared := 0
	for shared < min(len(previous), len(row.Frames)) && previous[shared] == row.Frames[shared] {
		shared++
	}
	text = strconv.AppendInt(text, int64(shared), 10)
	text = strconv.AppendInt(append(text, ','), int64(len(row.Frames)-shared), 10)
	for _, id := range row.Frames[shared:] {
		text = strconv.AppendInt(append(text, ','), int64(id), 10)
	}
	for _, value := range row.Values {
		text = strconv.AppendInt(append(text, ','), max(value, 0), 10)
	}
	return text
}
