package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/excerpt"
	"github.com/stackweave/stackweave/userspace/internal/history"
	"github.com/stackweave/stackweave/userspace/internal/labels"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxWatchers = 4
	// maxSpans is for one flush. Ids do not compress, and this keeps them to some tens of kilobytes in an interval.
	maxSpans = 500
)

// sampler hands what the collector has taken to the history, and to those who watch it live.
type sampler struct {
	collector *collector.Collector
	history   *history.History
	// types describes the events.
	types []stack.SampleType
	// notes are those that hold from the start, such as that BPF is missing.
	notes []string

	// mutex keeps flushes in order.
	mutex    sync.Mutex
	watchers map[*aggregate.Table]aggregate.Filter
	closed   bool
}

func startSampler(options *Options, h *history.History, pushes bool, warn func(string)) (*sampler, error) {
	labeller, err := labels.New(labels.Options{
		Node: options.node, Revision: options.Version, Extra: options.labels, Rules: options.rules, Root: "/",
	})
	if err != nil {
		return nil, err
	}
	memoryOf, err := options.memoryTargets()
	if err != nil {
		return nil, err
	}
	events := []string{cpuEvent, crashEvent}
	for _, event := range options.events {
		if !slices.Contains(events, event) {
			events = append(events, event)
		}
	}
	// Programs may read the history's files and rely on their names, so deferring is the user's choice.
	var excerpts *excerpt.Store
	if options.nameWhenRead && !pushes {
		excerpts = h.Excerpts()
	}
	c, err := collector.Start(collector.Options{
		Events: events, Frequency: options.frequency, Label: labeller.Label, ByThread: true, Runtimes: options.runtimes, Fallback: true,
		Wakers:      options.wakers,
		Crashed:     func(event collector.Event) { h.AddCrash(crashOf(event)) },
		MemoryLimit: roomForFiles(options.memoryLimit), DebugDirs: options.debugDirectories, MemoryOf: memoryOf, Warn: warn, MaxSpans: maxSpans,
		NameCache: h.NameCache(), Excerpts: excerpts, MayRepeat: !pushes,
	})
	if err != nil {
		return nil, err
	}
	s := &sampler{collector: c, history: h, watchers: map[*aggregate.Table]aggregate.Filter{}}
	first := c.Flush()
	h.Add(first)
	s.types, s.notes = slices.Clone(first.Types), slices.Clone(first.Notes)
	return s, nil
}

func (s *sampler) flush() { s.flushThen(func() {}) }

// flushThen lets nothing come between a flush and a change to the watchers.
func (s *sampler) flushThen(change func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.closed {
		profile := s.collector.Flush()
		if len(s.watchers) > 0 {
			s.history.Name(profile) // a watch can outlast an excerpt
		}
		s.history.Add(profile)
		for sum, filter := range s.watchers {
			sum.Add(profile, filter)
		}
	}
	change()
}

// watch returns what is sampled from now on, for a time.
func (s *sampler) watch(ctx context.Context, duration time.Duration, filter aggregate.Filter, detail aggregate.Detail) (*stack.Profile, error) {
	options := s.history.QueryBounds()
	options.Detail = detail | aggregate.Addresses
	sum, admitted := aggregate.New(options), false
	s.flushThen(func() {
		if admitted = len(s.watchers) < maxWatchers; admitted {
			s.watchers[sum] = filter
		}
	})
	if !admitted {
		return nil, errBusy
	}
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	s.flushThen(func() { delete(s.watchers, sum) })
	return s.history.CountCoarsening(sum.Profile()), ctx.Err()
}

// close hands over the last samples.
func (s *sampler) close() error {
	err := s.collector.Stop()
	s.flushThen(func() { s.closed = true })
	return errors.Join(err, s.collector.Close())
}
