package export

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The Trace Event Format. "samples" and "stackFrames" hold each moment as it is, and are what is read back. Perfetto
// reads neither, so "traceEvents" draws them: on each thread a slice for each state, with the frames nested below.

const (
	// maxChromeFrames bounds the frames that are drawn. The longest moments get them.
	maxChromeFrames = 1 << 20
	// maxChromeFrameBytes bounds their names.
	maxChromeFrameBytes = 256 << 20
)

var kindNames = [...]string{
	stack.Native: "native", stack.Kernel: "kernel", stack.Go: "Go", stack.Haskell: "Haskell", stack.JIT: "JIT",
	stack.Marker: "marker", stack.Script: "script",
}

type chromeFrame struct {
	Name     string `json:"name"`
	Category string `json:"category"`
	Parent   *int   `json:"parent,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Object   string `json:"object,omitempty"`
}

type chromeWriter struct {
	*jsonWriter
	t    *stack.Timeline
	tree *timeline.Tree
	// names has each frame's name as JSON, and detailed marks the moments whose stacks are drawn.
	names    []string
	detailed []bool
	// where is the pid and tid fields of the track in hand.
	where string
}

func writeChrome(out *bufio.Writer, p *stack.Profile, _ Options) error {
	t := p.Timeline
	w := chromeWriter{jsonWriter: &jsonWriter{out, true}, t: t, tree: timeline.NewTree(t)}
	for _, frame := range w.tree.Frames {
		w.names = append(w.names, marshal(frame.Name))
	}
	tracks, notes := timeline.Tracks(t), slices.Clone(t.Notes)
	if plain := w.chooseDetailed(tracks); plain > 0 {
		notes = append(notes, fmt.Sprintf("The %d shortest events are drawn without their stacks.", plain))
	}
	// Read knows the file by its first field, and stops after the samples.
	w.open("{")
	w.item(`"otherData":{"stackweave":%s}`, aboutOf(t))
	w.writeSamples()
	w.open("\n" + `"traceEvents":[`)
	for _, note := range notes {
		w.item("\n"+`{"ph":"i","s":"g","ts":0,"pid":0,"tid":0,"name":%s}`, marshal(printable.String(note)))
	}
	for _, track := range tracks {
		w.writeTrack(track)
	}
	w.close("\n]}\n")
	return nil
}

func (w *chromeWriter) writeSamples() {
	w.open("\n" + `"stackFrames":{`)
	for i, node := range w.tree.Nodes {
		f := w.tree.Frames[node.Frame]
		frame := chromeFrame{Name: f.Name, Category: kindNames[f.Kind], File: f.File, Line: f.Line, Object: f.Object}
		if node.Parent >= 0 {
			frame.Parent = new(int(node.Parent))
		}
		w.item("\n"+`"%d":%s`, i, marshal(frame))
	}
	w.close("}")
	threads := make([]string, len(w.t.Threads))
	for i, thread := range w.t.Threads {
		text := marshal(fileThread(thread))
		threads[i] = text[1 : len(text)-1]
	}
	w.open("\n" + `"samples":[`)
	for _, m := range w.t.Moments {
		node := ""
		if leaf := w.tree.Leaves[m.Stack]; leaf >= 0 {
			node = `"sf":` + strconv.Itoa(int(leaf)) + ","
		}
		w.item("\n"+`{"ts":%s,"name":"%s",%s,%s%s}`, micro(m.Time), stateNames[m.State], threads[m.Thread], node, fieldsOf(w.t, w.tree, m))
	}
	w.close("]")
}

func micro(t time.Duration) string { return decimal(t, time.Microsecond) }

// chooseDetailed returns how many moments there is no room for.
func (w *chromeWriter) chooseDetailed(tracks []*timeline.Track) (plain int) {
	var stretches []timeline.Stretch
	for _, track := range tracks {
		stretches = append(stretches, track.Stretches...)
		for _, hit := range track.Hits {
			stretches = append(stretches, timeline.Stretch{Moment: hit})
		}
	}
	slices.SortStableFunc(stretches, func(a, b timeline.Stretch) int { return cmp.Compare(b.To-b.From, a.To-a.From) })
	w.detailed = make([]bool, len(w.t.Moments))
	frames, size := 0, 0
	for i, stretch := range stretches {
		m := w.t.Moments[stretch.Moment]
		for _, frame := range slices.Concat(w.tree.Path(m.Stack), w.tree.Path(m.WakerStack)) {
			frames, size = frames+1, size+len(w.names[frame])
		}
		if frames > maxChromeFrames || size > maxChromeFrameBytes {
			return len(stretches) - i
		}
		w.detailed[stretch.Moment] = true
	}
	return 0
}

// slice writes a complete event. Its name is JSON, and more is fields, each after a comma.
func (w *chromeWriter) slice(from, to time.Duration, category, name, more string) {
	w.item("\n"+`{"ph":"X",%s,"ts":%s,"dur":%s,"cat":"%s","name":%s%s}`, w.where, micro(from), micro(to-from), category, name, more)
}

// chromeArgs is what Perfetto shows of a chosen slice.
type chromeArgs struct {
	Value      *int64   `json:"value,omitempty"`
	Labels     string   `json:"labels,omitempty"`
	Waker      string   `json:"woken by,omitempty"`
	WakerStack []string `json:"waker stack,omitempty"`
	Stack      []string `json:"stack,omitempty"`
}

func (a chromeArgs) field() string {
	if text := marshal(a); text != "{}" {
		return `,"args":` + text
	}
	return ""
}

func (w *chromeWriter) namesIn(moment int, index int32) []string {
	if !w.detailed[moment] {
		return nil
	}
	return timeline.Names(w.t.Stacks[index])
}

func (w *chromeWriter) writeTrack(track *timeline.Track) {
	thread := w.t.Threads[track.Thread]
	w.where = fmt.Sprintf(`"pid":%d,"tid":%d`, thread.PID, thread.TID)
	w.item("\n"+`{"ph":"M",%s,"name":"process_name","args":{"name":%s}}`, w.where, marshal(printable.String(thread.Process)))
	w.item("\n"+`{"ph":"M",%s,"name":"thread_name","args":{"name":%s}}`, w.where, marshal(printable.String(cmp.Or(thread.Name, thread.Process))))
	for stretches := track.Stretches; len(stretches) > 0; {
		first, run := w.t.Moments[stretches[0].Moment], 1
		if first.IsWait() {
			w.writeWait(stretches[0])
		} else {
			for run < len(stretches) && stretches[run].From == stretches[run-1].To &&
				!w.t.Moments[stretches[run].Moment].IsWait() && w.t.Moments[stretches[run].Moment].Context == first.Context {
				run++
			}
			w.slice(stretches[0].From, stretches[run-1].To, "state", `"Running"`, chromeArgs{Labels: timeline.Labels(w.t.Contexts[first.Context])}.field())
			w.writeFrames(stretches[:run])
		}
		stretches = stretches[run:]
	}
	for _, i := range track.Hits {
		m := w.t.Moments[i]
		args := chromeArgs{Value: &m.Value, Labels: timeline.Labels(w.t.Contexts[m.Context]), Stack: w.namesIn(i, m.Stack)}
		w.slice(m.Time, m.Time, "event", marshal(printable.String(w.t.Types[m.Type].Event)), args.field())
	}
	for _, i := range track.Wakes {
		// Perfetto must meet an arrow's start before its end.
		m := w.t.Moments[i]
		at := max(0, m.Woken()-1)
		w.slice(at, at, "wake", marshal("Wakes "+timeline.ThreadName(w.t.Threads[m.Thread])),
			fmt.Sprintf(`,"bind_id":"%#x","flow_out":true%s`, i+1, chromeArgs{Stack: w.namesIn(i, m.WakerStack)}.field()))
	}
}

func (w *chromeWriter) writeWait(stretch timeline.Stretch) {
	m, end := w.t.Moments[stretch.Moment], stretch.To
	args, arrow := chromeArgs{Labels: timeline.Labels(w.t.Contexts[m.Context])}, ""
	if m.Waker != 0 {
		args.Waker, args.WakerStack = timeline.ThreadName(w.t.Threads[m.Waker]), w.namesIn(stretch.Moment, m.WakerStack)
		stretch.To = max(stretch.From, m.Woken())
	}
	if stretch.To > stretch.From {
		w.slice(stretch.From, stretch.To, "state", `"`+stateNames[m.State]+`"`, args.field())
		w.writeFrames([]timeline.Stretch{stretch})
	}
	if w.t.Threads[m.Waker].TID != 0 {
		arrow = fmt.Sprintf(`,"bind_id":"%#x","flow_in":true`, stretch.Moment+1)
	}
	if m.Waker != 0 {
		w.slice(stretch.To, end, "state", `"Run queue"`, arrow)
	}
}

// writeFrames draws the stacks of adjoining stretches. A call that neighbours share is one slice, and callers come first.
func (w *chromeWriter) writeFrames(stretches []timeline.Stretch) {
	type call struct {
		frame    int32
		from, to time.Duration
	}
	var calls []call
	var open []int
	for _, stretch := range stretches {
		var path []int32
		if w.detailed[stretch.Moment] {
			path = w.tree.Path(w.t.Moments[stretch.Moment].Stack)
		}
		shared := 0
		for ; shared < min(len(open), len(path)) && w.names[calls[open[shared]].frame] == w.names[path[shared]]; shared++ {
			calls[open[shared]].to = stretch.To
		}
		open = open[:shared]
		for _, frame := range path[shared:] {
			open, calls = append(open, len(calls)), append(calls, call{frame, stretch.From, stretch.To})
		}
	}
	for _, c := range calls {
		w.slice(c.from, c.to, kindNames[w.tree.Frames[c.frame].Kind], w.names[c.frame], "")
	}
}

func (f *timelineFile) readChrome(in io.Reader) error {
	type sample struct {
		fileThread
		fileMoment
		Time  float64 `json:"ts"`
		State string  `json:"name"`
		Node  *int    `json:"sf"`
	}
	r := newJSONReader(in)
	readSamples := elements(r, func(s sample) error {
		return f.addMoment(s.Time, time.Microsecond, s.State, stack.Thread(s.fileThread), s.Node, s.fileMoment)
	})
	err := r.object(fields{
		"otherData":   func() error { return r.object(fields{"stackweave": func() error { return f.readAbout(r) }}) },
		"stackFrames": func() error { return r.each('{', func() error { return f.readChromeFrame(r) }) },
		"samples":     func() error { return cmp.Or(readSamples(), errAllRead) },
	})
	return cmp.Or(err, errors.New("the timeline has no samples"))
}

func (f *timelineFile) readChromeFrame(r jsonReader) error {
	id, err := r.token()
	if err != nil || id != strconv.Itoa(len(f.nodes)) {
		return cmp.Or(err, fmt.Errorf("frame %d is missing", len(f.nodes)))
	}
	frame := chromeFrame{Parent: new(-1)}
	if err := r.value(&frame); err != nil || frame.Parent == nil {
		return cmp.Or(err, errors.New("a parent is null"))
	}
	kind := stack.Kind(slices.Index(kindNames[:], frame.Category))
	return f.addNode(*frame.Parent, timeline.Frame{Name: frame.Name, File: frame.File, Object: frame.Object, Line: frame.Line, Kind: kind})
}
