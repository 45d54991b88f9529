package parked

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	missingNote   = "Parked threads of %s are missing: %v."
	unseenNote    = "%d green threads of %s had not been read when the profile ended, for lack of budget, and are not in it."
	coarsenedNote = "The parked threads of %s have too many distinct stacks and labels: some have lost their labels' values, or their stacks."
	noneNote      = "No recorded process has goroutines, Haskell threads, asyncio tasks or virtual threads, so parked is empty: off-cpu has the waits of OS threads."
	refusedNote   = "Some processes may not be read without CAP_SYS_PTRACE, so their parked threads are missing."
	maxNotes      = 32
)

// Total is the time that the threads of a process were parked with one stack and context.
type Total struct {
	// Sample has no values. Its leaf is a marker with the reason.
	stack.Sample
	Time time.Duration
	// Looks is how often a thread was seen there.
	Looks      int64
	Incomplete stack.Reason
}

func (s *Sampler) note(format string, args ...any) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.notes) < maxNotes {
		s.notes[fmt.Sprintf(format, args...)] = true
	}
}

// Notes returns what has been missed since the last call.
func (s *Sampler) Notes() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	notes := slices.Sorted(maps.Keys(s.notes))
	if clear(s.notes); !s.hasFound && len(notes) == 0 && s.end.Load() != 0 {
		return []string{noneNote}
	}
	return notes
}

// Take returns the time since it was last taken: of the processes that have ended, or of all.
func (s *Sampler) Take(all bool) (totals []Total) {
	s.mutex.Lock()
	watchers := slices.Clone(s.watchers)
	s.mutex.Unlock()
	end, markers, over := s.now(), map[string]*stack.Location{}, map[*watcher]bool{}
	for _, w := range watchers {
		if w.ledger.locked(func() { over[w] = w.ledger.ended }); !over[w] && !all {
			continue
		}
		taken := w.ledger.take(end)
		w.taken.Store(true)
		totals = s.appendNamed(totals, w, taken.waits, markers)
		if taken.failure != nil {
			s.note(missingNote, w.name, taken.failure)
		}
		if taken.unseen > 0 {
			s.note(unseenNote, taken.unseen, w.name)
		}
		if taken.coarsened {
			s.note(coarsenedNote, w.name)
		}
		if over[w] {
			w.close()
		}
	}
	s.mutex.Lock()
	s.watchers = slices.DeleteFunc(s.watchers, func(w *watcher) bool { return over[w] })
	s.mutex.Unlock()
	s.files.closeUnused(false)
	s.files.cache.TrimSymbols()
	return totals
}

func (s *Sampler) appendNamed(totals []Total, w *watcher, waits []wait, markers map[string]*stack.Location) []Total {
	process := s.files.cache.NewProcess(w.pid)
	defer process.Close()
	requests, clues := make([]naming.Request, len(waits)), make([]naming.Request, len(waits))
	for i := range waits {
		requests[i] = naming.Request{Stack: &waits[i].Stack, Process: process, Hits: waits[i].looks}
		clues[i] = naming.Request{Stack: &naming.Stack{}, Process: process}
		if waits[i].clue != 0 {
			clues[i].Frames = []source.Frame{waits[i].clue}
		}
	}
	namedClues := s.namer.Locate(clues)
	for i, locations := range s.namer.Name(requests) {
		named := runtimes.Wait{Reason: waits[i].reason, Stack: locations}
		if len(namedClues[i]) > 0 {
			named.Clue = namedClues[i][0]
		}
		s.options.Runtimes[w.runtime].Explain(&named)
		reason := named.Reason
		if reason == "" {
			continue
		}
		if markers[reason] == nil {
			markers[reason] = stack.NewMarker(reason)
		}
		totals = append(totals, Total{
			Sample: stack.Sample{Stack: slices.Insert(named.Stack, 0, markers[reason]), Process: w.name, PID: w.pid, Labels: w.labels, Context: waits[i].context},
			Time:   waits[i].time, Looks: waits[i].looks, Incomplete: waits[i].Incomplete,
		})
	}
	return totals
}
