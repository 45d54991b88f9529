package timeline

import (
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxJoinedFrames bounds the stacks that are made of a sleeper's and its waker's.
	maxJoinedFrames = 1 << 24
	unjoinedNote    = "Some waits are added up without their wakers, as there were too many pairs of stacks."
	runQueue        = "run queue"
)

// Sums is a timeline added up.
type Sums struct {
	*stack.Profile
	// Of says where the moments of each activity went.
	Of map[stack.Activity]Target
}

// Target holds indexes of samples. Queued gets a wait's time on the run queue, and Sample the rest.
type Target struct{ Sample, Queued int }

// join is a stack that goes on with a marker, and then with another stack.
type join struct {
	stack, then int32
	marker      string
}

type sampleKey struct {
	join
	thread  stack.Thread
	context int32
}

type summer struct {
	Sums
	byThread, hasWakers bool
	samples             map[sampleKey]int
	joined              map[join][]*stack.Location
	markers             map[string]*stack.Location
	frames              int
}

// Sum adds a timeline up to the profile that its recording would have given. If it knows wakers, a sleep's stack goes
// on with its waker's, and time on the run queue is apart.
func Sum(t *stack.Timeline, byThread bool) Sums {
	profile := &stack.Profile{Types: t.Types, Start: t.Start, Duration: t.Duration, Notes: slices.Clone(t.Notes), Timeline: t}
	s := summer{
		Sums: Sums{profile, map[stack.Activity]Target{}}, byThread: byThread,
		hasWakers: slices.ContainsFunc(t.Moments, func(m stack.Moment) bool { return m.Waker != 0 }),
		samples:   map[sampleKey]int{}, joined: map[join][]*stack.Location{}, markers: map[string]*stack.Location{},
	}
	for _, m := range t.Moments {
		target, known := s.Of[m.Activity]
		if !known {
			target = s.target(m.Activity)
			s.Of[m.Activity] = target
		}
		s.Samples[target.Sample].Values[m.Type] += m.Value - int64(m.Queued)
		s.Samples[target.Queued].Values[m.Type] += int64(m.Queued)
	}
	if s.frames > maxJoinedFrames {
		s.Notes = append(s.Notes, unjoinedNote)
	}
	return s.Sums
}

func (s *summer) target(a stack.Activity) Target {
	own := join{stack: a.Stack}
	switch {
	case !a.IsWait() || !s.hasWakers:
	case a.State == stack.Preempted:
		own.marker = runQueue
	case a.Waker == 0:
		own.marker = "waker not seen"
	default:
		own.then, own.marker = a.WakerStack, s.wokenBy(s.Timeline.Threads[a.Waker])
		return Target{s.sample(a, own), s.sample(a, join{stack: a.Stack, marker: runQueue})}
	}
	sample := s.sample(a, own)
	return Target{sample, sample}
}

// wokenBy spells the marker as the collector does, from the names that it gives to wakers in a trace.
func (s *summer) wokenBy(waker stack.Thread) string {
	switch name := waker.Process; {
	// A process can take any name, but only what is no process has no PID.
	case waker.PID == 0 && name == "[interrupt]":
		return "woken by an interrupt"
	case waker.PID == 0 && name == "[kernel thread]":
		return "woken by a kernel thread"
	case waker.PID == 0 && strings.HasPrefix(name, "[outside"):
		return "woken from " + strings.Trim(name, "[]")
	case s.byThread && waker.Name != "" && waker.Name != name:
		return "woken by " + name + "/" + waker.Name
	}
	return "woken by " + waker.Process
}

func (s *summer) sample(a stack.Activity, j join) int {
	t := s.Timeline
	key := sampleKey{j, t.Threads[a.Thread], a.Context}
	if !s.byThread {
		key.thread.Name, key.thread.TID = "", 0
	}
	index, known := s.samples[key]
	if !known {
		index = len(s.Samples)
		s.samples[key], s.Samples = index, append(s.Samples, stack.Sample{
			Stack: s.stackOf(j), Values: make([]int64, len(t.Types)), Context: t.Contexts[a.Context],
			Process: key.thread.Process, PID: key.thread.PID, Thread: key.thread.Name, TID: key.thread.TID,
		})
	}
	return index
}

func (s *summer) stackOf(j join) []*stack.Location {
	own, then := s.Timeline.Stacks[j.stack], s.Timeline.Stacks[j.then]
	if frames, known := s.joined[j]; known {
		return frames
	}
	if j.marker == "" {
		return own
	}
	if s.frames += len(own) + 1 + len(then); s.frames > maxJoinedFrames {
		return own
	}
	if s.markers[j.marker] == nil {
		s.markers[j.marker] = stack.NewMarker(j.marker)
	}
	s.joined[j] = slices.Concat(then, []*stack.Location{s.markers[j.marker]}, own)
	return s.joined[j]
}
