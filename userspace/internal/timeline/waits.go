package timeline

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

// maxLinks bounds a chain of wakers. timeline.js follows chains in the same way.
const maxLinks = 16

// Place is the sleeps that have one stack, or else all preemptions, whose stacks are chance.
type Place struct {
	// Longest is the index of a moment.
	Longest int
	Count   int
	Median  time.Duration
	// Idle says that some thread spent most of the timeline here.
	Idle bool
}

// Places returns where threads waited, by their longest waits. A thread with nothing to do waits longest of all, so
// the idle places come last.
func Places(t *stack.Timeline, tracks []*Track, wanted func(stack.Moment) bool) (places []Place) {
	waits, idle := map[stack.Activity][]int{}, map[stack.Activity]bool{}
	for _, track := range tracks {
		spent := map[stack.Activity]time.Duration{}
		for _, stretch := range track.Stretches {
			if m := t.Moments[stretch.Moment]; m.IsWait() {
				key := stack.Activity{State: m.State}
				if m.State == stack.Asleep {
					key.Stack = m.Stack
					spent[key] += stretch.To - stretch.From
					idle[key] = idle[key] || spent[key] > t.Duration/2
				}
				if wanted(m) {
					waits[key] = append(waits[key], stretch.Moment)
				}
			}
		}
	}
	longer := func(i, j int) int { return cmp.Or(cmp.Compare(t.Moments[j].Value, t.Moments[i].Value), i-j) }
	for key, list := range waits {
		slices.SortFunc(list, longer)
		places = append(places, Place{list[0], len(list), time.Duration(t.Moments[list[len(list)/2]].Value), idle[key]})
	}
	slices.SortFunc(places, func(a, b Place) int {
		switch {
		case a.Idle == b.Idle:
			return longer(a.Longest, b.Longest)
		case a.Idle:
			return 1
		}
		return -1
	})
	return places
}

// Link is a wake-up, and what the waker did until then.
type Link struct {
	// Wait is the index of the moment that was ended.
	Wait int
	Meanwhile
}

// Meanwhile is what a thread mostly did in some time: sleep, or else run or wait for a CPU.
type Meanwhile struct {
	Asleep bool
	// Names is the deepest stack that has more than half of the time in that state, and Spent that time, or zero.
	Names []string
	Spent time.Duration
	// longest is the longest of the stretches that make it up, cut to the time in question.
	longest Stretch
}

// Chain follows a wait to its waker. If that thread spent most of the wait in one wait of its own, as in a queue for a
// lock, it goes on to that one's waker.
func Chain(t *stack.Timeline, tracks []*Track, wait int) (links []Link) {
	from := t.Moments[wait].Time
	for len(links) < maxLinks && t.Moments[wait].Waker != 0 {
		m, link := t.Moments[wait], Link{Wait: wait}
		if i := slices.IndexFunc(tracks, func(track *Track) bool { return track.Thread == m.Waker }); i >= 0 {
			link.Meanwhile = meanwhile(t, tracks[i].Stretches, from, m.Woken())
		}
		links = append(links, link)
		next := link.longest
		if !link.Asleep || 2*(next.To-next.From) <= m.Woken()-from || t.Threads[t.Moments[next.Moment].Waker].TID == 0 {
			break
		}
		wait, from = next.Moment, next.From
	}
	return links
}

// share is the time with one stack.
type share struct {
	names   []string
	spent   time.Duration
	longest Stretch
}

func sumOf(shares []*share) (spent time.Duration) {
	for _, s := range shares {
		spent += s.spent
	}
	return spent
}

// sharesOf divides a thread's time between from and to by stack. The key is whether it was asleep.
func sharesOf(t *stack.Timeline, stretches []Stretch, from, to time.Duration) map[bool][]*share {
	type key struct {
		stack  int32
		asleep bool
	}
	known, byState := map[key]*share{}, map[bool][]*share{}
	add := func(stretch Stretch, asleep bool, spent time.Duration) {
		if stretch.To <= stretch.From {
			return
		}
		k := key{t.Moments[stretch.Moment].Stack, asleep}
		if known[k] == nil {
			known[k] = &share{names: Names(t.Stacks[k.stack])}
			byState[asleep] = append(byState[asleep], known[k])
		}
		s := known[k]
		if s.spent += spent; stretch.To-stretch.From > s.longest.To-s.longest.From {
			s.longest = stretch
		}
	}
	for _, stretch := range stretches[sort.Search(len(stretches), func(i int) bool { return stretches[i].To > from }):] {
		if stretch.From, stretch.To = max(stretch.From, from), min(stretch.To, to); stretch.To <= stretch.From {
			break
		}
		m := t.Moments[stretch.Moment]
		if !m.IsWait() {
			add(stretch, false, min(Worth(t, m), to-from)) // it also stands for the running that lies between other waits
			continue
		}
		// Once woken, a thread waits only for a CPU, and its waker is not to blame.
		woken := min(max(m.Woken(), stretch.From), stretch.To)
		add(Stretch{stretch.From, woken, stretch.Moment}, true, woken-stretch.From)
		add(Stretch{woken, stretch.To, stretch.Moment}, false, stretch.To-woken)
	}
	return byState
}

func meanwhile(t *stack.Timeline, stretches []Stretch, from, to time.Duration) (m Meanwhile) {
	byState := sharesOf(t, stretches, from, to)
	m.Asleep = sumOf(byState[true]) > sumOf(byState[false])
	shares, depth := byState[m.Asleep], 0
	for whole := sumOf(shares); ; depth++ {
		byName, most := map[string][]*share{}, []*share(nil)
		for _, s := range shares {
			if depth < len(s.names) {
				name := s.names[len(s.names)-1-depth]
				byName[name] = append(byName[name], s)
			}
		}
		for _, callees := range byName {
			if 2*sumOf(callees) > whole {
				most = callees
			}
		}
		if most == nil {
			break
		}
		shares = most
	}
	for _, s := range shares {
		if m.Spent = min(m.Spent+s.spent, to-from); s.longest.To-s.longest.From > m.longest.To-m.longest.From {
			m.Names, m.longest = s.names[len(s.names)-depth:], s.longest
		}
	}
	return m
}
