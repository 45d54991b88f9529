package aggregate

import (
	"encoding/binary"
	"maps"
	"reflect"
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// The limits of a bounded table. Those who come first are told apart, and the rest lose their finest detail.
const (
	maxProcesses = 20_000
	maxPIDs      = 20_000
	maxThreads   = 4000
	maxContexts  = 4000
	// maxContextValues is for each name, so that a label which never repeats does not use up the room of the others.
	maxContextValues = 250
)

// Rare is the name of the processes, the threads or the values of a context's label that are counted together.
const Rare = "[rare]"

// ownerKey is an owner with a context. Its sets of labels are LabelsKeys.
type ownerKey struct {
	process, labels, thread, context string
	pid, tid                         int
}

// owners numbers the distinct owners, each with a context. None is ever forgotten.
type owners struct {
	detail                  Detail
	bounded, limitsContexts bool
	coarsened               *Coarsening

	numbers map[ownerKey]uint32
	// list has a sample without stack or values for each number. Equal sets of labels are one map, which sets holds.
	list []stack.Sample
	sets map[string]labelSet
	// Each owner is counted once, for its finest detail.
	contexts, threads, pids, processes int
	contextValues                      map[string]map[string]bool
	// spans holds those that are kept apart.
	spans                map[span]bool
	maxSpans, spanOwners int
}

type labelSet struct {
	key    string
	labels map[string]string
}

// LabelsKey returns a string that is the same for equal sets of labels, and only for those.
func LabelsKey(labels map[string]string) string {
	var key []byte
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		key = append(binary.AppendUvarint(key, uint64(len(name))), name...)
		key = append(binary.AppendUvarint(key, uint64(len(labels[name]))), labels[name]...)
	}
	return string(key)
}

// intern takes a sample without stack or values.
func (o *owners) intern(s stack.Sample) uint32 {
	if o.limitsContexts {
		if ids, has := spanOf(s.Context); has {
			return o.internWithSpan(s, ids)
		}
		s.Context = o.limitValues(s.Context)
	}
	if o.bounded && s.Process == Rare { // the first release left no note of it
		*o.coarsened |= CoarseProcesses
	}
	for {
		key := keyOf(&s)
		if number, known := o.numbers[key]; known {
			return number
		}
		if !o.bounded && (!o.limitsContexts || len(s.Context) == 0) || o.admit(&s) {
			return o.add(key, s)
		}
	}
}

func keyOf(s *stack.Sample) ownerKey {
	return ownerKey{s.Process, LabelsKey(s.Labels), s.Thread, LabelsKey(s.Context), s.PID, s.TID}
}

func (o *owners) add(key ownerKey, s stack.Sample) uint32 {
	if o.numbers == nil {
		o.numbers, o.sets = map[ownerKey]uint32{}, map[string]labelSet{}
	}
	key.labels, s.Labels = o.share(key.labels, s.Labels)
	key.context, s.Context = o.share(key.context, s.Context)
	o.numbers[key], o.list = uint32(len(o.list)), append(o.list, s)
	return o.numbers[key]
}

func (o *owners) share(key string, labels map[string]string) (string, map[string]string) {
	if _, known := o.sets[key]; !known && key != "" {
		o.sets[key] = labelSet{key, labels}
	}
	return o.sets[key].key, o.sets[key].labels
}

// admit counts a new owner if there is room for it. If not, it takes the owner's finest detail away.
func (o *owners) admit(s *stack.Sample) bool {
	room := func(count *int, limit int, lost Coarsening) bool {
		if *count == limit {
			*o.coarsened |= lost
			return false
		}
		*count++
		return true
	}
	switch {
	case len(s.Context) > 0:
		if room(&o.contexts, maxContexts, CoarseContexts) {
			return true
		}
		s.Context = nil
	case s.TID != 0 || s.Thread != "" && s.Thread != Rare:
		if room(&o.threads, maxThreads, CoarseThreads) {
			return true
		}
		s.Thread, s.TID = Rare, 0
	case s.PID != 0:
		if room(&o.pids, maxPIDs, CoarsePIDs) {
			return true
		}
		s.PID = 0
	default:
		if s.Process == Rare && len(s.Labels) == 0 || room(&o.processes, maxProcesses, CoarseProcesses) {
			return true
		}
		*s = stack.Sample{Process: Rare}
	}
	return false
}

// limitValues returns a context with Rare for each value that its label has no room for.
func (o *owners) limitValues(context map[string]string) map[string]string {
	if len(context) == 0 {
		return nil
	}
	if o.contextValues == nil {
		o.contextValues = map[string]map[string]bool{}
	}
	limited := maps.Clone(context)
	for name, value := range context {
		switch values := o.contextValues[name]; {
		case values[value] || value == Rare:
		case o.contexts == maxContexts: // the whole context is about to go
		case values == nil:
			o.contextValues[name] = map[string]bool{value: true}
		case len(values) < maxContextValues:
			values[value] = true
		default:
			limited[name] = Rare
			*o.coarsened |= CoarseContexts
		}
	}
	return limited
}

// ownerFinder interns the owners of one profile. It relies on samples' sharing maps of labels only for its speed.
type ownerFinder struct {
	*owners
	wants func(*stack.Sample) bool
	seen  map[sighting]finding
	// Neighbours have the same owner, as a rule.
	last        sighting
	lastFinding finding
}

// sighting is an owner as one profile has it. The profile keeps the maps alive, so no address is used twice.
type sighting struct {
	process, thread string
	pid, tid        int
	labels, context uintptr
}

type finding struct {
	number uint32
	// limited says that the owner has less of a context than the sample.
	wanted, limited bool
}

func (o *owners) finder(wants func(*stack.Sample) bool) *ownerFinder {
	return &ownerFinder{owners: o, wants: wants, seen: map[sighting]finding{}}
}

func (f *ownerFinder) find(s *stack.Sample) finding {
	key := sighting{process: s.Process, thread: s.Thread, labels: reflect.ValueOf(s.Labels).Pointer(), context: reflect.ValueOf(s.Context).Pointer()}
	if f.detail&Addresses != 0 {
		if key.pid = s.PID; f.detail&Threads != 0 {
			key.tid = s.TID
		}
	}
	if key != f.last || len(f.seen) == 0 {
		found, seen := f.seen[key]
		if !seen {
			found = f.judge(s, key)
			f.seen[key] = found
		}
		f.last, f.lastFinding = key, found
	}
	return f.lastFinding
}

func (f *ownerFinder) judge(s *stack.Sample, key sighting) finding {
	if f.wants != nil && !f.wants(s) {
		return finding{}
	}
	owner := stack.Sample{Process: s.Process, PID: key.pid, TID: key.tid, Labels: s.Labels}
	if f.detail&Threads != 0 {
		owner.Thread = s.Thread
	}
	if f.detail&Contexts != 0 {
		owner.Context = s.Context
	}
	number := f.intern(owner)
	return finding{number, true, !maps.Equal(f.list[number].Context, owner.Context)}
}
