package inspect

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sort"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/fold"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/golang"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// goCopy is what the pause takes from Go's runtime. It is walked once the process runs again.
type goCopy struct {
	found []golang.Goroutine
	// now is the time of the pause on the process's monotonic clock, or zero.
	now int64
}

// goFile is what a file holds of Go's runtime.
type goFile struct {
	scheduler *golang.Scheduler
	err       error
}

// findGo returns the first runtime of Go among the mappings, or nil, and where its file is loaded.
func (s *space) findGo(mappings []proc.Mapping) (_ *golang.Scheduler, bias uint64, err error) {
	for i := range mappings {
		m := &mappings[i]
		if !m.Executable || slices.Contains(s.options.Runtimes, runtimes.None) {
			continue
		}
		// A core's other files are opened only if a stack needs them.
		f := s.opened[keyOf(m)]
		if f == nil || f.err != nil {
			continue
		}
		if f.golang == nil {
			f.golang = &goFile{}
			f.golang.scheduler, f.golang.err = golang.FindScheduler(f.ELF)
		}
		if f.golang.scheduler != nil {
			bias, _ = f.Bias(m.Start, m.Offset)
			return f.golang.scheduler, bias, nil
		}
		err = cmp.Or(err, f.golang.err)
	}
	return nil, 0, err
}

// goMemory reads what a process can write through a cache of fixed size.
type goMemory struct{ heapMemory }

func (m *goMemory) Read(address uint64, into []byte) error {
	if mapping := proc.Find(m.mappings, address); mapping == nil || !mapping.Writable {
		return m.space.Read(address, into)
	}
	return m.readCached(address, into)
}

// readGo copies the goroutines.
func (s *space) readGo() {
	scheduler, bias, err := s.findGo(s.mappings)
	if scheduler != nil {
		s.golang.found, err = scheduler.Goroutines(&goMemory{heapMemory{haskellMemory: haskellMemory{s}}}, bias)
	}
	if err != nil {
		s.note("goroutines are missing: %v", err)
	}
}

// readGoClock leaves the time unknown if the process is in another time namespace.
func (l *live) readGoClock() {
	if len(l.golang.found) == 0 {
		return
	}
	ours, _ := os.Readlink("/proc/self/ns/time")
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/time", l.process.PID))
	var now unix.Timespec
	if ours == theirs && unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) == nil {
		l.golang.now = now.Nano()
	}
}

// describeGo lists the goroutines from the copy, once the threads' frames have their locations.
func (s *space) describeGo() {
	found, now := s.golang.found, s.golang.now
	if len(found) == 0 {
		return
	}
	slices.SortFunc(found, func(a, b golang.Goroutine) int { return cmp.Compare(a.ID, b.ID) })
	goroutines := make([]Goroutine, len(found))
	s.hostGoroutines(goroutines)
	walk := goWalk{space: s, room: maxParkedFrames}
	places := map[uint64]*stack.Location{}
	allWalked := s.allWalked()
	for i := range found {
		switch {
		case goroutines[i].OSThread != 0:
		case found[i].SP == 0 || found[i].Stale && !allWalked: // it may be under a thread whose walk ended early
			goroutines[i].Incomplete = stack.StackUnreadable
		default:
			walk.walk(&goroutines[i], &found[i])
		}
		places[found[i].GoPC-1], places[found[i].StartPC] = nil, nil
		if s.golang.now == 0 {
			now = max(now, found[i].WaitSince)
		}
	}
	s.locate(walk.kept)
	s.locateAll(places)
	for i := range found {
		from, g := &found[i], &goroutines[i]
		g.ID, g.State, g.WaitReason, g.Locked = from.ID, from.State, from.WaitReason, from.Locked
		if from.WaitSince > 0 && from.WaitSince < now {
			g.Waited = time.Duration(now - from.WaitSince)
		}
		if creator := places[from.GoPC-1]; g.ID != 1 && len(creator.Lines) > 0 {
			g.CreatedBy, g.Parent = creator, from.Parent
		}
		g.System = g.CreatedBy != nil && golang.InRuntime(g.CreatedBy) && golang.InRuntime(places[from.StartPC]) &&
			!slices.ContainsFunc(g.Frames, func(f stack.Frame) bool { return !golang.InRuntime(f.Location) })
	}
	s.process.Goroutines, s.golang = goroutines, goCopy{}
}

// hostGoroutines gives each goroutine that a thread runs the part of that thread's frames which begins and ends in its stack.
func (s *space) hostGoroutines(goroutines []Goroutine) {
	found := s.golang.found
	var hosted []int
	for i := range found {
		if found[i].OnThread {
			hosted = append(hosted, i)
		}
	}
	slices.SortFunc(hosted, func(a, b int) int { return cmp.Compare(found[a].High, found[b].High) })
	for _, t := range s.process.Threads {
		var g *Goroutine
		start := 0
		for i := range t.Frames {
			sp := t.Frames[i].SP
			at := sort.Search(len(hosted), func(j int) bool { return sp < found[hosted[j]].High })
			if at == len(hosted) || sp < found[hosted[at]].Low {
				continue
			}
			if g != &goroutines[hosted[at]] {
				g, start = &goroutines[hosted[at]], i
			}
			g.OSThread, g.Frames = t.ID, t.Frames[start:i+1:i+1]
			if i == len(t.Frames)-1 {
				g.Incomplete = t.Incomplete
			}
		}
	}
}

// goWalk walks the goroutines that no thread runs. It is the address space of one at a time.
type goWalk struct {
	*space
	from    *golang.Goroutine
	room    int
	scratch []stack.Frame
	// kept has the backtraces whose frames are their own. When those are shared, it is indexed by the numbers of stacks.
	stacks fold.Stacks
	kept   []*stack.Backtrace
}

func (w *goWalk) Read(address uint64, into []byte) error {
	if at, data := address-w.from.SP, w.from.Stack; at < uint64(len(data)) && uint64(len(into)) <= uint64(len(data))-at {
		copy(into, data[at:])
		return nil
	}
	return w.space.Read(address, into)
}

func (w *goWalk) walk(g *Goroutine, from *golang.Goroutine) {
	// Each goroutine gets its top frames, however deep those before it were.
	const leastFrames = 8
	var registers stack.Registers
	registers.Set(stack.RIP, from.PC)
	registers.Set(stack.RSP, from.SP)
	if from.BP != 0 {
		registers.Set(stack.RBP, from.BP)
	}
	w.from = from
	// A frame takes a word at least, which bounds the work on a stack that leads elsewhere.
	limit := min(max(w.room, leastFrames), len(from.Stack)/wordSize+1)
	g.Backtrace = unwind.Walk(registers, w, unwind.Options{Cache: &w.rows, Frames: w.scratch, MaxFrames: limit, FromCall: from.PC != from.StartPC})
	w.scratch = g.Frames
	switch {
	case g.Incomplete != "" && from.Cut:
		g.Incomplete = stack.TooDeep
	case g.Incomplete == stack.StackCopyEnded:
		g.Incomplete = stack.StackUnreadable
	}
	if len(g.Frames) > 0 { // they were saved, and are in no register
		g.Frames[0].PCFrom, g.Frames[0].SPFrom, g.Frames[0].FPFrom = stack.Origin{}, stack.Origin{}, stack.Origin{}
	}
	if w.options.ShareFrames && len(g.Frames) > 0 {
		traits := ""
		if from.Locked { // it may have frames of C, on another stack
			traits = fmt.Sprint(from.ID)
		}
		if number, isNew := w.stacks.Number(&g.Backtrace, traits); !isNew {
			g.Backtrace = *w.kept[number]
			g.moved = from.SP - g.Frames[0].SP
			return
		}
	}
	if g.Frames = slices.Clone(g.Frames); len(g.Frames) > 0 {
		w.kept, w.room = append(w.kept, &g.Backtrace), w.room-len(g.Frames)
	}
}
