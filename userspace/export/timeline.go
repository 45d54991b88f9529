package export

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// What the formats of timelines share.

const (
	timelineVersion = 1
	// maxTime bounds each time and length in a file, at over a year, so that no sum of a few overflows.
	maxTime = 1 << 55
	// maxTextBytes bounds the names in a file's tables.
	maxTextBytes = 512 << 20
	// maxEventBytes bounds an event's name, which a file states once and the writers repeat for each hit.
	maxEventBytes = 4 << 10
)

var stateNames = [...]string{stack.Hit: "Event", stack.Running: "Running", stack.Asleep: "Asleep", stack.Preempted: "Preempted"}

// about is what a file says of its timeline where its format has no place for it.
type about struct {
	Version  int           `json:"version"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"duration_ns"`
	Events   []aboutEvent  `json:"events"`
	Notes    []string      `json:"notes"`
}

type aboutEvent struct {
	Event  string        `json:"event"`
	Unit   string        `json:"unit"`
	Period time.Duration `json:"period_ns,omitempty"`
}

// fileThread is a stack.Thread.
type fileThread struct {
	Process string `json:"process"`
	Name    string `json:"thread,omitempty"`
	PID     int    `json:"pid,omitempty"`
	TID     int    `json:"tid,omitempty"`
}

func aboutOf(t *stack.Timeline) string {
	a := about{Version: timelineVersion, Start: t.Start.UTC(), Duration: t.Duration, Notes: t.Notes}
	for _, t := range t.Types {
		a.Events = append(a.Events, aboutEvent{t.Event, t.Unit, t.Period})
	}
	return marshal(a)
}

// timelineFile gathers a timeline from a file.
type timelineFile struct {
	*aggregate.Timeline
	about about
	// nodes holds each frame of the file with its caller, and stacks the index that each was given, or zero.
	nodes  []fileNode
	stacks []int32
	types  []stack.SampleType

	budget budget
	// walked counts the work of putting stacks together, in frames, and text the bytes of names.
	walked, text   int
	buffer         []*stack.Location
	frameLocations map[timeline.Frame]*stack.Location
}

type fileNode struct {
	parent   int
	location *stack.Location
}

// errAllRead ends the reading of a file whose rest says the same again.
var errAllRead = errors.New("all is read")

var (
	chromeStart  = regexp.MustCompile(`^\s*\{\s*"otherData"\s*:\s*\{\s*"stackweave"`)
	firefoxStart = regexp.MustCompile(`^\s*\{\s*"meta"\s*:\s*\{\s*"stackweave"`)
)

// timelineReaderFor returns nil for what is no timeline.
func timelineReaderFor(in *bufio.Reader) func(*timelineFile, io.Reader) error {
	head, _ := in.Peek(in.Size())
	switch start := head[:min(len(head), 256)]; {
	case chromeStart.Match(start):
		return (*timelineFile).readChrome
	case firefoxStart.Match(start):
		return (*timelineFile).readFirefox
	case bytes.HasPrefix(head, []byte(traceLineStart)), bytes.Contains(head, []byte("\n"+traceLineStart)) && !bytes.ContainsFunc(start, isBinary):
		return (*timelineFile).readTrace
	}
	return nil
}

func readTimeline(in io.Reader, read func(*timelineFile, io.Reader) error) (*stack.Profile, error) {
	f := &timelineFile{Timeline: aggregate.NewTimeline(aggregate.DefaultTimelineLimits), frameLocations: map[timeline.Frame]*stack.Location{}}
	if err := read(f, &limitedReader{Reader: in, limit: maxTextFileBytes}); err != nil && !errors.Is(err, errAllRead) {
		return nil, err
	}
	if len(f.types) == 0 {
		return nil, errors.New("the timeline has no events")
	}
	t := f.Finish(f.about.Start, 0, f.about.Duration)
	t.Notes = append(t.Notes, f.about.Notes...)
	if err := checkSumsFit(t); err != nil {
		return nil, err
	}
	p, depths := timeline.Sum(t, false).Profile, budget{}
	for _, sample := range p.Samples {
		if err := depths.spendSample(len(sample.Stack), sample.Values...); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// checkSumsFit refuses a timeline before its sums are allocated. Each activity makes up to two samples, with a value for
// each event.
func checkSumsFit(t *stack.Timeline) error {
	room := maxValues / (2 * len(t.Types))
	if len(t.Moments) <= room {
		return nil
	}
	activities := map[stack.Activity]bool{}
	for _, m := range t.Moments {
		if activities[m.Activity] = true; len(activities) > room {
			return fmt.Errorf("more than %d distinct samples, which is too many for %d events", room, len(t.Types))
		}
	}
	return nil
}

func (f *timelineFile) readAbout(r jsonReader) error {
	if err := r.value(&f.about); err != nil {
		return err
	}
	if f.about.Version != timelineVersion {
		return fmt.Errorf("the timeline has version %d, and only %d can be read", f.about.Version, timelineVersion)
	}
	if d := f.about.Duration; d < 0 || d > maxTime {
		return errors.New("the duration is out of range")
	}
	for i, e := range f.about.Events {
		if index, err := f.typeOf(e); err != nil || int(index) != i {
			return cmp.Or(err, errors.New("an event is listed twice"))
		}
	}
	return nil
}

func (f *timelineFile) typeOf(e aboutEvent) (uint8, error) {
	if len(e.Event) > maxEventBytes {
		return 0, fmt.Errorf("an event's name has more than %d bytes", maxEventBytes)
	}
	t := stack.SampleType{Event: e.Event, Unit: e.Unit, Period: e.Period}
	index, ok := f.Type(t)
	if !ok || e.Period < 0 || e.Event == "" {
		return 0, fmt.Errorf("more than %d events, or one with no name or a negative period", maxTypes)
	}
	if int(index) == len(f.types) {
		f.types = append(f.types, t)
		return index, f.spendText(len(e.Event) + len(e.Unit))
	}
	return index, nil
}

func (f *timelineFile) spendText(size int) error {
	if f.text += size; f.text > maxTextBytes {
		return fmt.Errorf("more than %d MiB of names", maxTextBytes>>20)
	}
	return nil
}

// location returns the one location of a frame.
func (f *timelineFile) location(frame timeline.Frame) (*stack.Location, error) {
	const overhead = 400 // bytes that a location takes beside its names
	l := f.frameLocations[frame]
	if l != nil {
		return l, nil
	}
	l = &stack.Location{Kind: frame.Kind, Lines: []stack.Line{{Function: frame.Name, File: frame.File, Line: frame.Line}}}
	if frame.Object != "" {
		l.Object = &stack.Object{Path: frame.Object}
	}
	if guessKind(l); frame.Kind != stack.Native && l.Kind != stack.Kernel {
		l.Kind = frame.Kind
	}
	f.frameLocations[frame] = l
	return l, f.spendText(overhead + len(frame.Name) + len(frame.File) + len(frame.Object))
}

// addNode adds a frame whose caller is an earlier node, or negative.
func (f *timelineFile) addNode(parent int, frame timeline.Frame) error {
	if parent >= len(f.nodes) || frame.Kind > stack.Script {
		return fmt.Errorf("frame %d comes before its caller, or is of no known kind", len(f.nodes))
	}
	location, err := f.location(frame)
	f.nodes, f.stacks = append(f.nodes, fileNode{parent, location}), append(f.stacks, 0)
	return cmp.Or(err, checkCount("frames", len(f.nodes)))
}

// stackAt returns the index of the stack that ends at a node, if there is one.
func (f *timelineFile) stackAt(node *int) (int32, error) {
	if node == nil {
		return 0, nil
	}
	if *node < 0 || *node >= len(f.nodes) {
		return 0, fmt.Errorf("there is no stack %d", *node)
	}
	if f.stacks[*node] == 0 {
		f.buffer = f.buffer[:0]
		for at := *node; at >= 0; at = f.nodes[at].parent {
			f.buffer = append(f.buffer, f.nodes[at].location)
		}
		if f.walked += len(f.buffer); f.walked > maxFrames {
			return 0, fmt.Errorf("more than %d frames in all", maxFrames)
		}
		f.stacks[*node] = f.Stack(f.buffer)
	}
	return f.stacks[*node], nil
}

// fileMoment is the fields that both formats add to their own.
type fileMoment struct {
	Event      int               `json:"event"`
	Value      int64             `json:"value"`
	Queued     time.Duration     `json:"queued_ns,omitempty"`
	Context    map[string]string `json:"context,omitempty"`
	Waker      *fileThread       `json:"waker,omitempty"`
	WakerStack *int              `json:"waker_stack,omitempty"`
}

// fieldsOf returns the fields of a fileMoment, without braces.
func fieldsOf(t *stack.Timeline, tree *timeline.Tree, m stack.Moment) string {
	f := fileMoment{Event: int(m.Type), Value: m.Value, Queued: m.Queued, Context: t.Contexts[m.Context]}
	if m.Waker != 0 {
		f.Waker = new(fileThread(t.Threads[m.Waker]))
	}
	if node := tree.Leaves[m.WakerStack]; node >= 0 {
		f.WakerStack = new(int(node))
	}
	text := marshal(f)
	return text[1 : len(text)-1]
}

// addMoment adds a moment whose time is in some unit.
func (f *timelineFile) addMoment(at float64, unit time.Duration, state string, thread stack.Thread, node *int, in fileMoment) error {
	index := slices.Index(stateNames[:], state)
	if at *= float64(unit); index < 0 || in.Event < 0 || in.Event >= len(f.types) || at < 0 || at > maxTime {
		return errors.New("a sample has no known state or event, or its time is out of range")
	}
	m := stack.Moment{Time: time.Duration(at + 0.5), Value: in.Value, Queued: in.Queued}
	m.Type, m.State, m.Thread, m.Context = uint8(in.Event), stack.State(index), f.Thread(thread), f.Context(in.Context)
	if in.Waker != nil {
		m.Waker = f.Thread(stack.Thread(*in.Waker))
	}
	var err, wakerErr error
	m.Stack, err = f.stackAt(node)
	m.WakerStack, wakerErr = f.stackAt(in.WakerStack)
	if err = cmp.Or(err, wakerErr); err != nil {
		return err
	}
	return f.add(m)
}

func (f *timelineFile) add(m stack.Moment) error {
	if m.Value < 0 || m.IsWait() && (m.Value > maxTime || f.types[m.Type].Unit != "nanoseconds") || m.Time.Abs() > maxTime {
		return errors.New("a sample's time or value is out of range")
	}
	if f.budget.sums[m.Type] += uint64(m.Value); int64(f.budget.sums[m.Type]) < 0 {
		return errors.New("the values add up to more than 63 bits hold")
	}
	f.Add(m)
	return nil
}
