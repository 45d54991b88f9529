package inspect

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sort"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/fold"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/golang"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// describeGo lists the goroutines from the copy, once the threads' frames have their locations.
func (s *space) describeGo() {
	found, now := s.golang.found, s.golang.now
	if len(found) == 0 {
		return
	}
	if now == 0 { // with no clock, the start of the latest wait stands in
		for i := range found {
			now = max(now, found[i].waitSince)
		}
	}
	models := s.describeModels()
	goroutines := make([]Goroutine, len(found))
	for i, index := range orderByID(found) {
		from, g := &found[index], &goroutines[i]
		*g = models[from.model]
		g.ID, g.moved = from.id, g.moved+from.sp-s.golang.models[from.model].SP
		if from.waitSince > 0 && from.waitSince < now {
			g.Waited = time.Duration(now - from.waitSince)
		}
		if g.CreatedBy != nil {
			g.Parent = from.parent
		}
	}
	s.process.Goroutines, s.golang = goroutines, goCopy{}
}

// orderByID returns the goroutines' indexes in the order of their ids. Plain numbers sort several times faster than
// records do, so each index is sorted with its id in the bits above it, if there is room.
func orderByID(found []foundGoroutine) []uint64 {
	order, shift, fits := make([]uint64, len(found)), bits.Len(uint(len(found))), true
	for i := range found {
		order[i], fits = found[i].id<<shift|uint64(i), fits && bits.LeadingZeros64(found[i].id) >= shift
	}
	slices.Sort(order)
	for i := range order {
		order[i] &= 1<<shift - 1
	}
	if !fits {
		slices.SortFunc(order, func(a, b uint64) int { return cmp.Compare(found[a].id, found[b].id) })
	}
	return order
}

// describeModels returns, for each model, what is true of all the goroutines that have it.
func (s *space) describeModels() []Goroutine {
	copies := s.golang.models
	models := make([]Goroutine, len(copies))
	s.hostGoroutines(models)
	walk := goWalk{space: s, room: maxParkedFrames}
	places := map[uint64]*stack.Location{}
	allWalked := s.allWalked()
	for i := range copies {
		from, g := &copies[i], &models[i]
		switch {
		case g.OSThread != 0:
		case from.SP == 0 || from.Stale && !allWalked: // it may be under a thread whose walk ended early
			g.Incomplete = stack.StackUnreadable
		default:
			walk.walk(g, from)
		}
		places[from.GoPC-1], places[from.StartPC] = nil, nil
	}
	s.locate(walk.kept)
	s.locateAll(places)
	for i := range copies {
		from, g := &copies[i], &models[i]
		g.State, g.WaitReason, g.Locked = from.State, from.WaitReason, from.Locked
		if creator := places[from.GoPC-1]; from.ID != 1 && len(creator.Lines) > 0 {
			g.CreatedBy = creator
		}
		g.System = g.CreatedBy != nil && golang.InRuntime(g.CreatedBy) && golang.InRuntime(places[from.StartPC]) &&
			!slices.ContainsFunc(g.Frames, func(f stack.Frame) bool { return !golang.InRuntime(f.Location) })
	}
	return models
}

// hostGoroutines gives each goroutine that a thread runs the part of that thread's frames which begins and ends in its stack.
func (s *space) hostGoroutines(models []Goroutine) {
	copies := s.golang.models
	var hosted []int
	for i := range copies {
		if copies[i].OnThread {
			hosted = append(hosted, i)
		}
	}
	slices.SortFunc(hosted, func(a, b int) int { return cmp.Compare(copies[a].High, copies[b].High) })
	for _, t := range s.process.Threads {
		var g *Goroutine
		start := 0
		for i := range t.Frames {
			sp := t.Frames[i].SP
			at := sort.Search(len(hosted), func(j int) bool { return sp < copies[hosted[j]].High })
			if at == len(hosted) || sp < copies[hosted[at]].Low {
				continue
			}
			if g != &models[hosted[at]] {
				g, start = &models[hosted[at]], i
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
	from *golang.Goroutine
	// room is how many more frames may be kept.
	room    int
	scratch []stack.Frame
	stacks  fold.Stacks
	// kept has the backtraces whose frames are their own. Under ShareFrames it is indexed by the numbers that stacks gives.
	kept []*stack.Backtrace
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
	w.from = from
	g.Backtrace = walkGoroutine(from, w, unwind.Options{Cache: &w.rows, Frames: w.scratch, MaxFrames: max(w.room, leastFrames)})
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

// walkGoroutine walks on from where a goroutine left off.
func walkGoroutine(g *golang.Goroutine, memory unwind.AddressSpace, options unwind.Options) stack.Backtrace {
	var registers stack.Registers
	registers.Set(stack.RIP, g.PC)
	registers.Set(stack.RSP, g.SP)
	if g.BP != 0 {
		registers.Set(stack.RBP, g.BP)
	}
	// A frame takes a word at least, which bounds the work on a stack that leads elsewhere.
	options.MaxFrames, options.FromCall = min(options.MaxFrames, len(g.Stack)/wordSize+1), g.PC != g.StartPC
	return unwind.Walk(registers, memory, options)
}
