package timeline

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Stretch is the time that a wait or a sample takes up on its thread's track.
type Stretch struct {
	From, To time.Duration
	// Moment is an index into the timeline's.
	Moment int
}

// Track is one thread's share of a timeline. Each list is in order of time.
type Track struct {
	Thread int32
	// Stretches are never empty and never overlap.
	Stretches []Stretch
	// Hits, and the Wakes that it gave to others, are indexes of moments.
	Hits, Wakes []int
}

// Tracks lays out each thread that has a moment or woke another, by process and id.
//
// A sample stands for the time around it, up to half of its value on each side, as far as its neighbours leave room.
// Where two events tell the same waits or the same running, only one is laid out.
func Tracks(t *stack.Timeline) []*Track {
	waits, clock := drawnTypes(t)
	byThread := make([]*Track, len(t.Threads))
	trackOf := func(thread int32) *Track {
		if byThread[thread] == nil {
			byThread[thread] = &Track{Thread: thread}
		}
		return byThread[thread]
	}
	for i, m := range t.Moments {
		switch track := trackOf(m.Thread); {
		case m.State == stack.Hit:
			track.Hits = append(track.Hits, i)
		case m.State == stack.Running && int(m.Type) == clock:
			half := Worth(t, m) / 2
			track.add(t, Stretch{max(0, m.Time-half), min(m.Time+half, t.Duration), i})
		case m.IsWait() && int(m.Type) == waits:
			if track.add(t, Stretch{m.Time, m.End(), i}) && t.Threads[m.Waker].TID != 0 {
				waker := trackOf(m.Waker)
				waker.Wakes = append(waker.Wakes, i)
			}
		}
	}
	tracks := slices.DeleteFunc(byThread, func(track *Track) bool { return track == nil })
	for _, track := range tracks {
		slices.SortStableFunc(track.Wakes, func(a, b int) int { return cmp.Compare(t.Moments[a].Woken(), t.Moments[b].Woken()) })
	}
	slices.SortStableFunc(tracks, func(a, b *Track) int {
		x, y := t.Threads[a.Thread], t.Threads[b.Thread]
		return cmp.Or(cmp.Compare(x.PID, y.PID), cmp.Compare(x.TID, y.TID))
	})
	return tracks
}

// Worth returns the time that a sample of a clock stands for. It is cut at over an hour, so that sums do not overflow.
func Worth(t *stack.Timeline, m stack.Moment) time.Duration {
	return time.Duration(min(float64(m.Value)*float64(stacktable.Nanoseconds(t.Types[m.Type])), 1<<42))
}

// add reports whether there was room. Where a sample and a wait overlap, the sample gives way, since the wait was measured.
func (track *Track) add(t *stack.Timeline, stretch Stretch) bool {
	if len(track.Stretches) > 0 {
		last := &track.Stretches[len(track.Stretches)-1]
		if before, m := t.Moments[last.Moment], t.Moments[stretch.Moment]; last.To > stretch.From && !before.IsWait() {
			if m.IsWait() {
				last.To = stretch.From
			} else {
				last.To = min(last.To, max(stretch.From, before.Time+(m.Time-before.Time)/2))
			}
		}
		if stretch.From = max(stretch.From, last.To); last.To <= last.From {
			stretch.From, track.Stretches = max(stretch.From, last.From), track.Stretches[:len(track.Stretches)-1]
		}
	}
	if stretch.To <= stretch.From {
		return false
	}
	track.Stretches = append(track.Stretches, stretch)
	return true
}

// drawnTypes returns the event with the most waits and that with the most samples. Other events tell the same time again.
func drawnTypes(t *stack.Timeline) (waits, clock int) {
	var waited, sampled [math.MaxUint8 + 1]int
	for _, m := range t.Moments {
		if m.IsWait() {
			waited[m.Type]++
		} else if m.State == stack.Running {
			sampled[m.Type]++
		}
	}
	return slices.Index(waited[:], slices.Max(waited[:])), slices.Index(sampled[:], slices.Max(sampled[:]))
}
