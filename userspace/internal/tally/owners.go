package tally

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Past maxOwners, further processes are counted together under the name [rare].
const maxOwners = 20_000

// owner is what a root of the tree stands for.
type owner struct {
	event   int
	process string
	pid     int
	labels  map[string]string
}

type ownerKey struct {
	event, pid      int
	process, labels string
}

// owners numbers the distinct owners.
type owners struct {
	byPID  bool
	list   []owner
	ids    map[ownerKey]uint32
	labels map[string]map[string]string
}

func newOwners(byPID bool) owners {
	return owners{byPID: byPID, ids: map[ownerKey]uint32{}, labels: map[string]map[string]string{}}
}

func (o *owners) id(event, pid int, process string, labels map[string]string) uint32 {
	key := ownerKey{event, pid, process, LabelsKey(labels)}
	if _, known := o.ids[key]; !known && len(o.list) >= maxOwners {
		key, labels = ownerKey{event: event, process: rare.Name(0)}, nil
	}
	id, known := o.ids[key]
	if !known {
		if o.labels[key.labels] == nil {
			o.labels[key.labels] = labels
		}
		id = uint32(len(o.list))
		o.ids[key], o.list = id, append(o.list, owner{event, key.process, key.pid, o.labels[key.labels]})
	}
	return id
}

// LabelsKey returns a string that is the same for equal sets of labels.
func LabelsKey(labels map[string]string) string {
	var key strings.Builder
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		key.WriteString(name)
		key.WriteByte(0)
		key.WriteString(labels[name])
		key.WriteByte(0)
	}
	return key.String()
}

// finder gives the owners of one profile's samples. It relies on their sharing maps of labels only for its speed.
type finder struct {
	*owners
	event  int
	filter Filter
	seen   map[sampleKey]finding
}

type sampleKey struct {
	process string
	pid     int
	labels  uintptr
}

type finding struct {
	id     uint32
	wanted bool
}

func (o *owners) finder(event int, filter Filter) finder {
	return finder{o, event, filter, map[sampleKey]finding{}}
}

func (f finder) find(sample *stack.Sample) (id uint32, wanted bool) {
	key := sampleKey{process: sample.Process, labels: reflect.ValueOf(sample.Labels).Pointer()}
	if f.byPID {
		key.pid = sample.PID
	}
	found, seen := f.seen[key]
	if !seen {
		if f.filter.Process == nil || f.filter.Process(sample.Process, sample.Labels) {
			found = finding{f.id(f.event, key.pid, sample.Process, sample.Labels), true}
		}
		f.seen[key] = found
	}
	return found.id, found.wanted
}
