package push

import (
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

// The bounds on a part, well inside those of the strictest backend: Pyroscope takes 2 MB and 16,000 samples at once.
const (
	maxPartBytes   = 1 << 20
	maxPartSamples = 10_000
)

// part is what one request holds: series of one event.
type part struct {
	// header has the event and the time, and no samples.
	header         stack.Profile
	series         []series
	bytes, samples int
}

// pack fills parts with an event's series. One that does not fit goes on in the next part.
func (b *backend) pack(event *stack.Profile, all []*series) (parts []part) {
	header := stack.Profile{Types: event.Types, Start: event.Start, Duration: event.Duration}
	open := part{header: header}
	for _, s := range all {
		for rest := s.samples; len(rest) > 0; {
			taken := 0
			if len(open.series) < b.maxSeries {
				taken = open.fill(s.labels, rest)
			}
			if rest = rest[taken:]; len(rest) == 0 {
				break
			}
			if taken > 0 && b.dropsRepeats {
				header.Start = header.Start.Add(time.Millisecond)
			}
			parts, open = append(parts, open), part{header: header}
		}
	}
	if open.samples > 0 {
		parts = append(parts, open)
	}
	return parts
}

// fill adds a series of as many samples as fit, and returns their number. An empty part takes at least one.
func (p *part) fill(labels map[string]string, samples []stack.Sample) (taken int) {
	size, before := newSizer(labels), p.bytes
	for ; taken < len(samples) && p.samples < maxPartSamples; taken++ {
		if size.add(&samples[taken]); p.samples > 0 && before+size.bytes > maxPartBytes {
			break
		}
		p.bytes, p.samples = before+size.bytes, p.samples+1
	}
	if taken > 0 {
		p.series = append(p.series, series{labels, samples[:taken]})
	}
	return taken
}

// sizer estimates the bytes of one series, and errs on the high side.
type sizer struct {
	bytes     int
	locations map[*stack.Location]bool
	texts     map[string]bool
}

func newSizer(labels map[string]string) *sizer {
	const header = 256
	s := &sizer{bytes: header, locations: map[*stack.Location]bool{}, texts: map[string]bool{}}
	s.addLabels(labels)
	return s
}

func (s *sizer) addLabels(labels map[string]string) {
	for name, value := range labels {
		s.bytes += 10
		s.addTexts(name, value)
	}
}

func (s *sizer) add(sample *stack.Sample) {
	s.bytes += 32 + 3*len(sample.Stack)
	s.addLabels(sample.Labels)
	s.addLabels(sample.Context)
	for _, location := range sample.Stack {
		if s.locations[location] {
			continue
		}
		s.locations[location] = true
		s.bytes += 48 + 48*location.Depth()
		s.addTexts(location.Name(0))
		if location.Object != nil {
			s.addTexts(location.Object.Path, location.Object.BuildID, location.Object.GoBuildID, location.Object.FileHash)
		}
		for _, line := range location.Lines {
			s.addTexts(line.Function, line.SystemName, line.File, line.Package)
		}
	}
}

func (s *sizer) addTexts(texts ...string) {
	for _, text := range texts {
		if !s.texts[text] {
			s.texts[text] = true
			s.bytes += 4 + len(text)
		}
	}
}
