package flamegraph

import (
	"maps"
	"slices"
	"strconv"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxPlaces bounds the page's list of long waits, and apart from those its idle ones.
const maxPlaces = 50

// divisions says how the values of rows divide among contexts, or in time. profile.js and timeline.js describe the fields.
type divisions struct {
	Labels   []string      `json:"labels"`
	Contexts [][]int32     `json:"contexts"`
	Labelled numbers       `json:"labelled"`
	Timeline *timelineData `json:"timeline,omitempty"`

	labelNumbers map[string]int32
}

type timelineData struct {
	Threads    []threadData `json:"threads"`
	Names      []string     `json:"names"`
	Nodes      numbers      `json:"nodes"`
	Activities numbers      `json:"activities"`
	Moments    numbers      `json:"moments"`
	Places     numbers      `json:"places"`
}

type threadData struct {
	Name      string  `json:"name"`
	TID       int     `json:"tid"`
	Stretches numbers `json:"stretches"`
	Hits      []int   `json:"hits"`
}

// numbers is an array that is held as its JSON, which is smaller.
type numbers []byte

func (n *numbers) add(values ...int64) {
	for _, value := range values {
		*n = strconv.AppendInt(append(*n, ','), value, 10)
	}
}

func (n numbers) MarshalJSON() ([]byte, error) {
	return slices.Concat([]byte("["), n[min(1, len(n)):], []byte("]")), nil
}

func hasContexts(p *stack.Profile) bool {
	return p != nil && slices.ContainsFunc(p.Samples, func(s stack.Sample) bool { return len(s.Context) > 0 })
}

func newDivisions() *divisions {
	return &divisions{Labels: []string{}, Contexts: [][]int32{{}}, labelNumbers: map[string]int32{}}
}

// contextIndex returns a context's index. known holds those that were met, by any key.
func contextIndex[K comparable](d *divisions, known map[K]int64, key K, labels map[string]string) int64 {
	if known[key] == 0 && len(labels) > 0 {
		var list []int32
		for _, name := range slices.Sorted(maps.Keys(labels)) {
			list = append(list, timeline.Number(d.labelNumbers, &d.Labels, printable.String(name+"="+labels[name])))
		}
		known[key], d.Contexts = int64(len(d.Contexts)), append(d.Contexts, list)
	}
	return known[key]
}

// withUntimed adds to a timeline's sums the values of the events that it has nothing of, such as parked. The two
// have the same types, and the sums' samples stay first.
func withUntimed(sums, p *stack.Profile) *stack.Profile {
	timed := make([]bool, len(p.Types))
	for _, m := range sums.Timeline.Moments {
		timed[m.Type] = true
	}
	all := *sums
	all.Samples, all.Notes = slices.Clip(sums.Samples), p.Notes
	for _, sample := range p.Samples {
		sample.Values = slices.Clone(sample.Values)
		for column := range timed {
			if timed[column] {
				sample.Values[column] = 0
			}
		}
		if slices.ContainsFunc(sample.Values, func(value int64) bool { return value != 0 }) {
			all.Samples = append(all.Samples, sample)
		}
	}
	return &all
}

// addLabelled divides the samples among their contexts. It skips the first timed ones, which the timeline divides.
func (d *divisions) addLabelled(p, base *stack.Profile, t *stacktable.Table, timed int) {
	known, samples := map[string]int64{}, p.Samples
	if base != nil {
		base, _ = stacktable.Restate(base, t.Types) // the table has done the same
		samples = slices.Concat(samples, base.Samples)
	}
	for i, sample := range samples {
		first := 0
		if i >= len(p.Samples) {
			first = len(t.Types)
		}
		for column, value := range sample.Values {
			if i >= timed && value > 0 && len(sample.Context) > 0 {
				d.Labelled.add(int64(t.RowOf[i]), contextIndex(d, known, aggregate.LabelsKey(sample.Context), sample.Context), int64(first+column), value)
			}
		}
	}
}

func (d *divisions) addTimeline(sums timeline.Sums, table *stacktable.Table) {
	t := sums.Timeline
	data := &timelineData{Threads: []threadData{}, Names: []string{}}
	d.Timeline = data
	tracks, tree := timeline.Tracks(t), timeline.NewTree(t)
	names := map[string]int32{}
	for _, node := range tree.Nodes {
		frame := tree.Frames[node.Frame]
		place := ""
		if frame.File != "" {
			place = frame.File + ":" + strconv.Itoa(frame.Line)
		}
		data.Nodes.add(int64(node.Parent), int64(timeline.Number(names, &data.Names, frame.Name)),
			int64(timeline.Number(names, &data.Names, place)), int64(frame.Kind))
	}
	threads := map[int32]int64{0: -1}
	thread := func(index int32) int64 {
		if _, known := threads[index]; !known {
			threads[index] = int64(len(data.Threads))
			data.Threads = append(data.Threads, threadData{Name: timeline.ThreadName(t.Threads[index]), TID: t.Threads[index].TID, Hits: []int{}})
		}
		return threads[index]
	}
	for _, track := range tracks {
		if at := thread(track.Thread); at >= 0 {
			data.Threads[at].Hits = append(data.Threads[at].Hits, track.Hits...)
			var before timeline.Stretch
			for _, stretch := range track.Stretches {
				data.Threads[at].Stretches.add(int64(stretch.Moment-before.Moment), int64(stretch.From-before.To), int64(stretch.To-stretch.From))
				before = stretch
			}
		}
	}
	activities, contexts := map[stack.Activity]int64{}, map[int32]int64{}
	var before stack.Moment
	for _, m := range t.Moments {
		if _, known := activities[m.Activity]; !known {
			activities[m.Activity] = int64(len(activities))
			target := sums.Of[m.Activity]
			data.Activities.add(thread(m.Thread), int64(m.Type), int64(m.State), contextIndex(d, contexts, m.Context, t.Contexts[m.Context]),
				int64(tree.Leaves[m.Stack]), thread(m.Waker), int64(tree.Leaves[m.WakerStack]),
				int64(table.RowOf[target.Sample]), int64(table.RowOf[target.Queued]))
		}
		data.Moments.add(int64(m.Time-before.Time), m.Value, int64(m.Queued), activities[m.Activity])
		before = m
	}
	listed := map[bool]int{}
	for _, place := range timeline.Places(t, tracks, func(stack.Moment) bool { return true }) {
		if listed[place.Idle]++; listed[place.Idle] <= maxPlaces {
			idle := int64(0)
			if place.Idle {
				idle = 1
			}
			data.Places.add(int64(place.Longest), int64(place.Count), int64(place.Median), idle)
		}
	}
}
