package export

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// The Firefox Profiler's processed format, which that program upgrades from any older version. Each moment is a marker,
// and those are what is read back. The samples draw the same again, weighed by time.

// firefoxVersion is the first in which threads share their stacks. geckoVersion is the raw format's of that time.
const firefoxVersion, geckoVersion = 60, 33

// The categories begin with the kinds of frames. The first grey one is the default.
const (
	asleepCategory = len(kindNames) + iota
	queuedCategory
	eventCategory
)

var kindColours = [len(kindNames)]string{
	stack.Native: "yellow", stack.Kernel: "orange", stack.Go: "blue", stack.Haskell: "purple", stack.JIT: "green",
	stack.Marker: "grey", stack.Script: "magenta",
}

const firefoxSchemas = `[
{"name":"Sample","display":["marker-table"],"fields":[{"key":"labels","label":"Labels","format":"string"}],
 "tableLabel":"{marker.data.labels}"},
{"name":"Event","display":["marker-chart","marker-table","timeline-overview"],"tableLabel":"{marker.data.value} {marker.data.labels}",
 "fields":[{"key":"value","label":"Value","format":"integer"},{"key":"labels","label":"Labels","format":"string"}]},
{"name":"Wait","display":["marker-chart","marker-table"],"chartLabel":"{marker.data.by}","tableLabel":"{marker.data.by} {marker.data.labels}",
 "fields":[{"key":"by","label":"Woken by","format":"string"},{"key":"queued_ns","label":"On the run queue","format":"nanoseconds"},
  {"key":"labels","label":"Labels","format":"string"},{"key":"flow","label":"Wake-up","format":"terminating-flow-id"}]},
{"name":"Wake","display":["marker-chart","marker-table"],"tableLabel":"{marker.data.woke}",
 "description":"This thread ended another's sleep. The stack is this thread's.",
 "fields":[{"key":"woke","label":"Woke","format":"string"},{"key":"flow","label":"Wake-up","format":"flow-id"}]}]`

// runQueueMarker and wakeMarker say again what a moment's own marker does.
const runQueueMarker, wakeMarker = "Run queue", "Wake"

type firefoxWriter struct {
	*jsonWriter
	t        *stack.Timeline
	tree     *timeline.Tree
	strings  []string
	numbers  map[string]int32
	interval time.Duration
	// states has the nodes that end the stacks of waits, and stateNodes their indexes. They follow the tree's own.
	states     []timeline.Node
	stateNodes map[timeline.Node]int32
}

func (w *firefoxWriter) text(s string) int32 { return timeline.Number(w.numbers, &w.strings, s) }

func milli(t time.Duration) string { return decimal(t, time.Millisecond) }

func orNull[T int | int32](number T, present bool) string {
	if !present {
		return "null"
	}
	return strconv.Itoa(int(number))
}

func writeFirefox(out *bufio.Writer, p *stack.Profile, options Options) error {
	t := p.Timeline
	w := firefoxWriter{
		jsonWriter: &jsonWriter{out, true}, t: t, tree: timeline.NewTree(t), numbers: map[string]int32{}, stateNodes: map[timeline.Node]int32{},
	}
	tracks, moments := timeline.Tracks(t), make([][]int, len(t.Threads))
	w.interval = intervalOf(tracks)
	// The tables come before the threads, so all that those will need is numbered now.
	for i, m := range t.Moments {
		moments[m.Thread] = append(moments[m.Thread], i)
		if w.text(w.markerName(m)); m.IsWait() {
			w.waitNode(m, false)
			w.waitNode(m, true)
		}
	}
	w.text(runQueueMarker)
	w.text(wakeMarker)
	flows := map[int]int32{}
	for _, track := range tracks {
		for _, i := range track.Wakes {
			flows[i] = w.text(strconv.FormatInt(int64(i+1), 16))
		}
	}
	// Read knows the file by its first field, and relies on the order of the others.
	w.open("{")
	w.writeMeta(options.Title, len(tracks))
	w.item(`"libs":[],"pages":[],"counters":[]`)
	w.writeShared()
	w.open("\n" + `"threads":[`)
	for _, track := range tracks {
		thread := t.Threads[track.Thread]
		w.open("\n{")
		w.item(`"name":%s,"processName":%s,"pid":"%d","tid":%d,"isMainThread":%t`,
			marshal(cmp.Or(thread.Name, thread.Process)), marshal(thread.Process), thread.PID, thread.TID, thread.PID == thread.TID)
		w.item(`"processType":"default","processStartupTime":0,"processShutdownTime":null,"registerTime":0,"unregisterTime":null`)
		w.item(`"pausedRanges":[],"showMarkersInTimeline":%t`, len(track.Hits) > 0)
		w.writeMarkers(moments[track.Thread], track.Wakes, flows)
		w.writeSamples(track)
		w.close("}")
	}
	w.close("]}\n")
	return nil
}

func (w *firefoxWriter) writeMeta(title string, threads int) {
	// More threads than this are there to be switched on.
	const maxShown = 50
	category := func(name, colour string) {
		w.item(`{"name":"%s","color":"%s","subcategories":["Other"]}`, name, colour)
	}
	w.open(`"meta":{`)
	w.item(`"stackweave":%s`, aboutOf(w.t))
	w.item(`"version":%d,"preprocessedProfileVersion":%d,"product":%s,"importedFrom":"Stackweave","processType":0,"stackwalk":1`,
		geckoVersion, firefoxVersion, marshal(printable.String(cmp.Or(title, "Stackweave"))))
	w.item(`"interval":%s,"startTime":%s,"profilingStartTime":0,"profilingEndTime":%s`,
		milli(w.interval), marshal(float64(w.t.Start.UnixMicro())/1000), milli(w.t.Duration))
	w.item(`"symbolicated":true,"symbolicationNotSupported":true,"usesOnlyOneStackType":true,"sourceCodeIsNotOnSearchfox":true`)
	w.item(`"keepProfileThreadOrder":true,"markerSchema":%s`, firefoxSchemas)
	if threads <= maxShown {
		column(w.jsonWriter, "initialVisibleThreads", threads, func(i int) int { return i })
	}
	w.open(`"categories":[`)
	for kind, name := range kindNames {
		category(name, kindColours[kind])
	}
	category("asleep", "lightblue")
	category("run queue", "red")
	category("event", "brown")
	w.close("]")
	w.open(`"extra":[`)
	if len(w.t.Notes) > 0 {
		w.item(`{"label":"Stackweave","entries":[{"label":"Notes","format":"list","value":%s}]}`, marshal(w.t.Notes))
	}
	w.close("]}")
}

// intervalOf returns the time between the samples that fill a stretch. The profiler draws a sample no wider than that, and
// counts it in a range by its time alone, so a long wait needs many.
func intervalOf(tracks []*timeline.Track) time.Duration {
	const mostSamples = 1 << 19
	var total float64
	for _, track := range tracks {
		for _, stretch := range track.Stretches {
			total += float64(stretch.To - stretch.From)
		}
	}
	return max(time.Millisecond, time.Duration(total/mostSamples))
}

// waitNode returns a wait's stack with one more frame, which gives it its colour.
func (w *firefoxWriter) waitNode(m stack.Moment, queued bool) int32 {
	node := timeline.Node{Parent: w.tree.Leaves[m.Stack], Frame: int32(len(w.tree.Frames))}
	if queued {
		node.Frame++
	}
	return int32(len(w.tree.Nodes)) + timeline.Number(w.stateNodes, &w.states, node)
}

func (w *firefoxWriter) writeShared() {
	frames := slices.Concat(w.tree.Frames, []timeline.Frame{{Name: "[asleep]"}, {Name: "[run queue]"}})
	nodes := slices.Concat(w.tree.Nodes, w.states)
	var functions []timeline.Frame
	var objects, files []string
	functionNumbers, objectNumbers, fileNumbers := map[timeline.Frame]int32{}, map[string]int32{}, map[string]int32{}
	table := func(name string, length int, columns map[string]func(int) any, order ...string) {
		w.open("\n" + `"` + name + `":{`)
		w.item(`"length":%d`, length)
		for _, name := range order {
			value := columns[name]
			if value == nil {
				value = func(int) any { return "null" }
			}
			column(w.jsonWriter, name, length, value)
		}
		w.close("}")
	}
	type columns = map[string]func(int) any
	all := func(value any) func(int) any { return func(int) any { return value } }
	w.open("\n" + `"shared":{`)
	table("stackTable", len(nodes), columns{
		"frame":  func(i int) any { return nodes[i].Frame },
		"prefix": func(i int) any { return orNull(nodes[i].Parent, nodes[i].Parent >= 0) },
	}, "frame", "prefix")
	table("frameTable", len(frames), columns{
		"func": func(i int) any {
			function := frames[i]
			function.Line = 0
			return timeline.Number(functionNumbers, &functions, function)
		},
		"category": func(i int) any {
			if i >= len(w.tree.Frames) {
				return asleepCategory + i - len(w.tree.Frames)
			}
			return int(frames[i].Kind)
		},
		"line":    func(i int) any { return orNull(frames[i].Line, frames[i].Line != 0) },
		"address": all(-1), "inlineDepth": all(0), "subcategory": all(0), "innerWindowID": all(0),
	}, "func", "category", "line", "address", "inlineDepth", "subcategory", "innerWindowID", "nativeSymbol", "column")
	table("funcTable", len(functions), columns{
		"name": func(i int) any { return w.text(functions[i].Name) },
		"resource": func(i int) any {
			if functions[i].Object == "" {
				return -1
			}
			return timeline.Number(objectNumbers, &objects, functions[i].Object)
		},
		"source": func(i int) any {
			if functions[i].File == "" {
				return "null"
			}
			return timeline.Number(fileNumbers, &files, functions[i].File)
		},
		"isJS": all(false), "relevantForJS": all(false),
	}, "name", "resource", "source", "isJS", "relevantForJS", "lineNumber", "columnNumber")
	const libraryResource = 1
	table("resourceTable", len(objects), columns{"name": func(i int) any { return w.text(objects[i]) }, "type": all(libraryResource)},
		"name", "type", "lib", "host")
	table("sources", len(files), columns{"filename": func(i int) any { return w.text(files[i]) }}, "filename", "uuid")
	table("nativeSymbols", 0, nil, "libIndex", "address", "name", "functionSize")
	column(w.jsonWriter, "stringArray", len(w.strings), func(i int) string { return marshal(w.strings[i]) })
	w.close("}")
}

func (w *firefoxWriter) markerName(m stack.Moment) string {
	if m.State == stack.Hit {
		return printable.String(w.t.Types[m.Type].Event)
	}
	return stateNames[m.State]
}

// firefoxMarker is a moment, its time on the run queue, or its wake-up.
type firefoxMarker struct {
	name     string
	moment   int
	from, to time.Duration
	category int
}

func (w *firefoxWriter) writeMarkers(moments, wakes []int, flows map[int]int32) {
	var markers []firefoxMarker
	for _, i := range moments {
		m := w.t.Moments[i]
		category := [...]int{stack.Hit: eventCategory, stack.Running: int(stack.Native), stack.Asleep: asleepCategory, stack.Preempted: queuedCategory}
		markers = append(markers, firefoxMarker{"", i, m.Time, m.End(), category[m.State]})
		if m.Waker != 0 {
			markers = append(markers, firefoxMarker{runQueueMarker, i, m.Woken(), m.End(), queuedCategory})
		}
	}
	for _, i := range wakes {
		markers = append(markers, firefoxMarker{wakeMarker, i, w.t.Moments[i].Woken(), w.t.Moments[i].Woken(), eventCategory})
	}
	slices.SortStableFunc(markers, func(a, b firefoxMarker) int { return cmp.Compare(a.from, b.from) })
	n := len(markers)
	w.open("\n" + `"markers":{`)
	w.item(`"length":%d`, n)
	column(w.jsonWriter, "name", n, func(i int) int32 {
		return w.text(cmp.Or(markers[i].name, w.markerName(w.t.Moments[markers[i].moment])))
	})
	column(w.jsonWriter, "startTime", n, func(i int) string { return milli(markers[i].from) })
	column(w.jsonWriter, "endTime", n, func(i int) string { return milli(markers[i].to) })
	column(w.jsonWriter, "phase", n, func(i int) int { return int(min(1, markers[i].to-markers[i].from)) }) // an instant or an interval
	column(w.jsonWriter, "category", n, func(i int) int { return markers[i].category })
	column(w.jsonWriter, "data", n, func(i int) string { return "\n{" + w.payload(markers[i], flows) + "}" })
	w.close("}")
}

func (w *firefoxWriter) payload(marker firefoxMarker, flows map[int]int32) string {
	m, flow := w.t.Moments[marker.moment], ""
	if id, has := flows[marker.moment]; has {
		flow = fmt.Sprintf(`,"flow":%d`, id)
	}
	cause := func(index int32) string {
		if leaf := w.tree.Leaves[index]; leaf >= 0 {
			return fmt.Sprintf(`,"cause":{"stack":%d}`, leaf)
		}
		return ""
	}
	by := ""
	if m.Waker != 0 {
		by = `,"by":` + marshal(timeline.ThreadName(w.t.Threads[m.Waker]))
	}
	switch marker.name {
	case wakeMarker:
		return `"type":"Wake","woke":` + marshal(timeline.ThreadName(w.t.Threads[m.Thread])) + flow + cause(m.WakerStack)
	case runQueueMarker:
		return `"type":"Wait"` + by + flow
	}
	schema := [...]string{stack.Hit: "Event", stack.Running: "Sample", stack.Asleep: "Wait", stack.Preempted: "Wait"}[m.State]
	text := `"type":"` + schema + `","state":"` + stateNames[m.State] + `",` + fieldsOf(w.t, w.tree, m) + by + cause(m.Stack)
	if m.Context != 0 {
		text += `,"labels":` + marshal(timeline.Labels(w.t.Contexts[m.Context]))
	}
	return text
}

// writeSamples weighs a sample by the time that it stands for, or where there is no time, each hit by its value.
func (w *firefoxWriter) writeSamples(track *timeline.Track) {
	type sample struct {
		time   time.Duration
		weight time.Duration
		node   int32
	}
	var samples []sample
	unit, weightType, interval := time.Millisecond, "tracing-ms", w.interval
	spread := func(from, to time.Duration, node int32) {
		for ; from < to; from += interval {
			samples = append(samples, sample{from, min(interval, to-from), node})
		}
	}
	for _, stretch := range track.Stretches {
		if m := w.t.Moments[stretch.Moment]; m.IsWait() {
			woken := max(stretch.From, m.Woken())
			spread(stretch.From, woken, w.waitNode(m, false))
			spread(woken, stretch.To, w.waitNode(m, true))
		} else {
			first := len(samples)
			spread(stretch.From, stretch.To, w.tree.Leaves[m.Stack])
			// Its stretch may have been cut, but it keeps its value.
			whole, pieces := timeline.Worth(w.t, m), samples[first:]
			for i := range pieces {
				pieces[i].weight = whole / time.Duration(len(pieces))
			}
		}
	}
	if len(track.Stretches) == 0 && len(w.t.Types) == 1 {
		unit, weightType = 1, "samples"
		for _, i := range track.Hits {
			m := w.t.Moments[i]
			samples = append(samples, sample{m.Time, time.Duration(m.Value), w.tree.Leaves[m.Stack]})
		}
	}
	w.open("\n" + `"samples":{`)
	w.item(`"length":%d,"weightType":"%s"`, len(samples), weightType)
	column(w.jsonWriter, "stack", len(samples), func(i int) string { return orNull(samples[i].node, samples[i].node >= 0) })
	column(w.jsonWriter, "time", len(samples), func(i int) string { return milli(samples[i].time) })
	column(w.jsonWriter, "weight", len(samples), func(i int) string { return decimal(samples[i].weight, unit) })
	w.close("}")
}
