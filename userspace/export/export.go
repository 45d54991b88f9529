// Package export writes profiles as pprof, folded stacks, flame graphs, speedscope and OTLP, and timelines for
// Perfetto and the Firefox Profiler. It reads pprof, folded stacks and timelines back, and merges profiles.
package export

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/stackweave/stackweave/userspace/internal/flamegraph"
	"github.com/stackweave/stackweave/userspace/internal/listing"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Format names a way to write a profile.
type Format string

// The formats. Folded and SVG hold one event; the others hold all.
const (
	HTML       Format = "html"
	SVG        Format = "svg"
	Folded     Format = "folded"
	Pprof      Format = "pprof"
	Speedscope Format = "speedscope"
	// OTLP is the body of an OpenTelemetry request to export profiles. No file name asks for it.
	OTLP Format = "otlp"
)

// The formats that need a profile with a timeline. HTML shows one too, if there is any.
const (
	TimelinePage Format = "timeline-html"
	// Chrome is the Trace Event Format, which Perfetto reads. Firefox is the Firefox Profiler's processed format.
	Chrome      Format = "chrome"
	ChromeGzip  Format = "chrome-gzip"
	Firefox     Format = "firefox"
	FirefoxGzip Format = "firefox-gzip"
)

// IsTimeline reports whether a format needs a profile with a timeline.
func (f Format) IsTimeline() bool {
	return slices.Contains([]Format{TimelinePage, Chrome, ChromeGzip, Firefox, FirefoxGzip}, f)
}

// ErrNoTimeline is the error for writing a timeline of a profile that has only sums.
var ErrNoTimeline = errors.New("the profile has no times")

// Options adjusts what is written.
type Options struct {
	// Event picks the event of a format that holds one, and the event that is shown first in the others.
	// If it is empty, the profile's DefaultEvent is taken.
	Event string
	// Title heads a flame graph.
	Title string
	// Base, if set, makes the output a difference against it.
	Base *stack.Profile
	// EventsOnly leaves out of a pprof file the last sample type, cpu/nanoseconds, which gives the CPU clock's samples
	// again as time. "go build -pgo" needs that type; a store does not.
	EventsOnly bool
	// SourceDir, if set, puts into a page the lines of source that have samples, from files below this directory alone.
	// The profile chooses which, so name only a tree that the page's readers may see.
	SourceDir string
}

// ErrWhichEvent is wrapped by the error for a one-event format that was given several events and no choice.
var ErrWhichEvent = errors.New("one event only")

type formatSpec struct {
	format      Format
	endings     []string
	contentType string
	oneEvent    bool
	write       writer
}

// A writer may ignore the errors of its writes: Flush returns the first.
type writer func(*bufio.Writer, *stack.Profile, Options) error

var formats = []formatSpec{
	{HTML, []string{".html"}, "text/html; charset=utf-8", false, writePage},
	{SVG, []string{".svg"}, "image/svg+xml", true, writeSVG},
	{Folded, []string{".folded"}, "text/plain; charset=utf-8", true, writeFolded},
	{Pprof, []string{".pb.gz", ".pprof"}, "application/octet-stream", false, writePprof},
	{Speedscope, []string{".speedscope.json"}, "application/json", false, writeSpeedscope},
	{OTLP, nil, "application/x-protobuf", false, writeOTLP},
	{TimelinePage, []string{".timeline.html"}, "text/html; charset=utf-8", false, writePage},
	{Chrome, []string{".trace.json"}, "application/json", false, writeChrome},
	{ChromeGzip, []string{".trace.json.gz"}, "application/gzip", false, compressed(writeChrome)},
	{Firefox, []string{".firefox.json"}, "application/json", false, writeFirefox},
	{FirefoxGzip, []string{".firefox.json.gz"}, "application/gzip", false, compressed(writeFirefox)},
}

func compressed(write writer) writer {
	return func(w *bufio.Writer, p *stack.Profile, options Options) error {
		zipped := gzip.NewWriter(w)
		out := bufio.NewWriterSize(zipped, 64<<10)
		return cmp.Or(write(out, p, options), out.Flush(), zipped.Close())
	}
}

func (o Options) graph(p *stack.Profile) flamegraph.Options {
	return flamegraph.Options{Title: o.Title, Event: o.event(p), Base: o.Base}
}

func writeSVG(w *bufio.Writer, p *stack.Profile, options Options) error {
	return flamegraph.WriteSVG(w, p, options.graph(p))
}

func writePage(w *bufio.Writer, p *stack.Profile, options Options) error {
	graph := options.graph(p)
	if options.SourceDir != "" {
		graph.Sources = listing.Excerpts(p, options.SourceDir)
	}
	return flamegraph.WritePage(w, p, graph)
}

// FormatOf returns the format that a file's name asks for.
func FormatOf(path string) (Format, error) {
	var endings []string
	var found Format
	for _, spec := range formats {
		for _, ending := range spec.endings {
			if strings.HasSuffix(strings.ToLower(path), ending) {
				found = spec.format // .timeline.html comes after .html
			}
		}
		endings = append(endings, spec.endings...)
	}
	if found != "" {
		return found, nil
	}
	return "", fmt.Errorf("unknown format: the name must end in one of %s", strings.Join(endings, ", "))
}

func (f Format) spec() (formatSpec, error) {
	var names []string
	for _, spec := range formats {
		if spec.format == f {
			return spec, nil
		}
		names = append(names, string(spec.format))
	}
	return formatSpec{}, fmt.Errorf("unknown format %q: there are %s", string(f), strings.Join(names, ", "))
}

// ContentType returns the format's media type, or nothing if there is no such format.
func (f Format) ContentType() string {
	spec, _ := f.spec()
	return spec.contentType
}

// Check returns the error that Write would give for a profile of these events, so that it can be had before recording.
func (f Format) Check(events []string, options Options) error {
	spec, err := f.spec()
	if err != nil {
		return err
	}
	if options.Base != nil && (f == Speedscope || f == OTLP || f.IsTimeline()) {
		return fmt.Errorf("%s cannot show a difference", f)
	}
	if spec.oneEvent && options.Event == "" && len(events) > 1 {
		return fmt.Errorf("%s holds %w, and there are %s", f, ErrWhichEvent, stacktable.List(events))
	}
	return checkEvent(events, options.Event)
}

func checkEvent(events []string, event string) error {
	if event != "" && !slices.Contains(events, event) {
		return fmt.Errorf("no event %q in the profile: it has %s", event, stacktable.List(events))
	}
	return nil
}

// event returns the chosen event, or else the first.
func (o Options) event(p *stack.Profile) string { return cmp.Or(o.Event, p.Types[0].Event) }

// Write writes a profile. It does not change the profile.
func Write(w io.Writer, format Format, p *stack.Profile, options Options) error {
	events := stacktable.Events(p.Types)
	if options.Event == "" && slices.Contains(events, p.DefaultEvent) {
		options.Event = p.DefaultEvent
	}
	if err := format.Check(events, options); err != nil {
		return err
	}
	if format.IsTimeline() && p.Timeline == nil {
		return ErrNoTimeline
	}
	spec, _ := format.spec()
	if len(p.Types) == 0 {
		empty := *p
		empty.Types, empty.Samples = []stack.SampleType{unnamedType}, nil
		p = &empty
	}
	out := bufio.NewWriterSize(w, 64<<10)
	if err := spec.write(out, p, options); err != nil {
		return err
	}
	return out.Flush()
}
