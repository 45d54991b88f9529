package listing

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	contextLines = 3   // lines shown around one that has a cost
	longestGap   = 30  // lines without cost that are still shown between two with
	maxLineBytes = 400 // of a line's text
	// maxWorkBytes bounds all the reading and searching that one profile can ask for.
	maxWorkBytes = 2 << 30
)

const tooShort = "the file is shorter than the one that was compiled"

// Cost is what a function or a line accounts for: as the leaf, and anywhere in a stack, once for each stack.
type Cost struct {
	Self      int64 `json:"self"`
	Total     int64 `json:"total"`
	BaseSelf  int64 `json:"base_self,omitempty"`
	BaseTotal int64 `json:"base_total,omitempty"`

	// lastSample keeps a recursion from counting twice in a total.
	lastSample int
}

func (c *Cost) add(sample int, value int64, leaf, base bool) {
	self, total := &c.Self, &c.Total
	if base {
		self, total = &c.BaseSelf, &c.BaseTotal
	}
	if leaf {
		*self += value
	}
	if c.lastSample != sample {
		c.lastSample = sample
		*total += value
	}
}

// Line is one line of a listing. Number 0 has the cost whose line is not known.
type Line struct {
	Number int `json:"line"`
	Cost
	Text string `json:"text"`
}

// Listing is the part of a function that lies in one file. Its text is printable.
type Listing struct {
	Function string `json:"function"`
	// File is the path that the profile states, and Read the one that the text came from.
	File string `json:"file"`
	Read string `json:"read,omitempty"`
	// Problem says why the lines have no text, or why it may be the wrong text.
	Problem string `json:"problem,omitempty"`
	Cost
	// Lines are in order, with gaps where nothing has a cost.
	Lines []Line `json:"lines"`

	name, file string // as the profile has them
	start      int
	costs      map[int]*Cost
}

// place is one frame of a listed function.
type place struct {
	listing   *Listing
	line      *Cost
	innermost bool
}

type lister struct {
	functions *regexp.Regexp
	listings  map[[2]string]*Listing
	places    map[*stack.Location][]place
	samples   int
}

// List returns the functions whose names match, or all for a nil expression, heaviest first, with the cost of each line
// in one column of the values. A base, if there is one, must have the profile's types. It does no I/O.
func List(p, base *stack.Profile, column int, functions *regexp.Regexp) []*Listing {
	l := lister{functions: functions, listings: map[[2]string]*Listing{}, places: map[*stack.Location][]place{}}
	l.add(p, column, false)
	if base != nil {
		l.add(base, column, true)
	}
	listings := slices.Collect(maps.Values(l.listings))
	for _, listing := range listings {
		for _, number := range slices.Sorted(maps.Keys(listing.costs)) {
			listing.Lines = append(listing.Lines, Line{Number: number, Cost: *listing.costs[number]})
		}
	}
	slices.SortFunc(listings, func(a, b *Listing) int {
		return cmp.Or(cmp.Compare(b.Self, a.Self), cmp.Compare(b.Total, a.Total), cmp.Compare(a.name, b.name), cmp.Compare(a.file, b.file))
	})
	return listings
}

func (l *lister) add(p *stack.Profile, column int, base bool) {
	for _, sample := range p.Samples {
		value := sample.Values[column]
		if value == 0 {
			continue
		}
		l.samples++
		for depth, location := range sample.Stack {
			for _, at := range l.placesOf(location) {
				at.listing.add(l.samples, value, depth == 0 && at.innermost, base)
				at.line.add(l.samples, value, depth == 0 && at.innermost, base)
			}
		}
	}
}

func (l *lister) placesOf(location *stack.Location) []place {
	places, known := l.places[location]
	if known {
		return places
	}
	for i := range location.Depth() {
		name, line := location.Name(i), stack.Line{}
		if i < len(location.Lines) {
			line = location.Lines[i]
		}
		if l.functions != nil && !l.functions.MatchString(name) && (line.Function == "" || !l.functions.MatchString(line.Function)) {
			continue
		}
		key := [2]string{name, line.File}
		if l.listings[key] == nil {
			l.listings[key] = &Listing{
				Function: printable.String(name), File: printable.String(line.File),
				name: cmp.Or(line.Function, name), file: line.File, start: line.StartLine, costs: map[int]*Cost{},
			}
		}
		listing, number := l.listings[key], max(line.Line, 0)
		if listing.costs[number] == nil {
			listing.costs[number] = &Cost{}
		}
		places = append(places, place{listing, listing.costs[number], i == 0})
	}
	l.places[location] = places
	return places
}

// AddText reads the source of some listings of a profile, and adds the lines around those that have a cost.
func (f Finder) AddText(p *stack.Profile, listings []*Listing) {
	// In the order of their files, so that one file is in memory at a time.
	listings = slices.SortedStableFunc(slices.Values(listings), func(a, b *Listing) int { return cmp.Compare(a.file, b.file) })
	var found file
	foundFor, work := "", 0
	for _, l := range listings {
		if l.file == "" || l.Lines[len(l.Lines)-1].Number == 0 {
			l.Problem = "the profile has no lines for it"
			continue
		}
		if work += len(found.text); work > maxWorkBytes {
			l.Problem = "too much source was read already"
			continue
		}
		if l.file != foundFor {
			next, err := f.find(l.file, l.name)
			if err != nil {
				l.Problem = err.Error()
				continue
			}
			found, foundFor = next, l.file
		}
		l.Read = printable.String(found.path)
		if !l.addText(found.text) {
			l.Problem = tooShort
		} else if !p.Start.IsZero() && found.modified.After(p.Start) {
			l.Problem = "the file is newer than the recording"
		}
	}
}

// addText reports whether the text has every line with a cost. The listing must have a line whose number is known.
func (l *Listing) addText(text []byte) bool {
	costly := l.Lines
	l.Lines = nil
	if costly[0].Number == 0 {
		l.Lines, costly = append(l.Lines, costly[0]), costly[1:]
	}
	number, previous := 0, 0 // previous is the last line that had a cost or began the function
	for line := range bytes.Lines(text) {
		number++
		if number == l.start && len(costly) > 0 {
			previous = number
		}
		near := previous > 0 && number-previous <= contextLines
		switch {
		case len(costly) == 0 && !near:
			return true
		case len(costly) > 0 && costly[0].Number == number:
			costly[0].Text = lineText(line)
			l.Lines, costly, previous = append(l.Lines, costly[0]), costly[1:], number
		case near, previous > 0 && costly[0].Number-previous <= longestGap, l.leadsUpTo(costly[0].Number, number, previous > 0):
			l.Lines = append(l.Lines, Line{Number: number, Text: lineText(line)})
		}
	}
	l.Lines = append(l.Lines, costly...)
	return len(costly) == 0
}

// leadsUpTo reports whether a line is shown as one just before a costly one. Those before the function's start are not.
func (l *Listing) leadsUpTo(costly, number int, hasBegun bool) bool {
	return costly-number <= contextLines && (hasBegun || l.start == 0 || l.start > costly)
}

func lineText(line []byte) string {
	line = bytes.TrimRight(line, " \t\r\n")
	text := string(line[:min(len(line), maxLineBytes)])
	if len(line) > maxLineBytes {
		text = strings.ToValidUTF8(text, "") + "…"
	}
	return printable.String(strings.ReplaceAll(text, "\t", "    "))
}
