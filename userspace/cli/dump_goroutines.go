package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/stack"
)

// These records are part of the format of "dump --json". docs/dump.md describes them.

type goroutineRecord struct {
	ID         uint64         `json:"id"`
	State      string         `json:"state,omitempty"`
	WaitReason string         `json:"wait_reason,omitempty"`
	Waited     int64          `json:"waited_ms,omitempty"`
	TID        int            `json:"tid,omitempty"`
	Locked     bool           `json:"locked,omitempty"`
	System     bool           `json:"system,omitempty"`
	CreatedBy  *creatorRecord `json:"created_by,omitempty"`
	Complete   bool           `json:"complete"`
	Incomplete stack.Reason   `json:"incomplete,omitempty"`
}

type creatorRecord struct {
	Function  string `json:"function"`
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
	Goroutine uint64 `json:"goroutine,omitempty"`
}

type goroutineGroupRecord struct {
	Count      int      `json:"count"`
	Goroutines []uint64 `json:"goroutines"`
}

func (j *jsonStream) goroutines(p *inspect.Process) {
	if len(p.Goroutines) == 0 {
		return
	}
	groups := p.GoroutineGroups()
	j.list(`,"go":{"groups"`, len(groups), func(i int) {
		j.open(goroutineGroupRecord{len(groups[i]), distinct(groups[i], func(g *inspect.Goroutine) uint64 { return g.ID })})
	})
	j.list(`,"goroutines"`, len(p.Goroutines), func(i int) {
		g := &p.Goroutines[i]
		r := goroutineRecord{
			ID: g.ID, State: g.State, WaitReason: g.WaitReason, Waited: g.Waited.Milliseconds(), TID: g.OSThread,
			Locked: g.Locked, System: g.System, Complete: g.Incomplete == "", Incomplete: g.Incomplete,
		}
		if at := g.CreatedBy; at != nil {
			r.CreatedBy = &creatorRecord{at.Name(0), at.Lines[0].File, at.Lines[0].Line, g.Parent}
		}
		j.open(r)
		j.frames(g.OwnBacktrace(), g.OSThread)
	})
	j.text("}")
}

// goroutines prints the program's own first, and then the runtime's.
func (t dumpText) goroutines(p *inspect.Process) {
	if len(p.Goroutines) == 0 {
		return
	}
	var own, system [][]*inspect.Goroutine
	inRuntime := 0
	for _, group := range p.GoroutineGroups() {
		if group[0].System {
			system, inRuntime = append(system, group), inRuntime+len(group)
		} else {
			own = append(own, group)
		}
	}
	t.line("")
	t.line("goroutines: %d of the program, %d of the runtime", len(p.Goroutines)-inRuntime, inRuntime)
	for _, group := range append(own, system...) {
		size := len(group)
		if t.all {
			size = 1
		}
		for part := range slices.Chunk(group, size) {
			t.goroutineGroup(part)
		}
	}
}

func (t dumpText) goroutineGroup(group []*inspect.Goroutine) {
	first := group[0]
	t.line("")
	if len(group) == 1 {
		t.line("goroutine %d: %s", first.ID, goroutineState(group))
	} else {
		t.line("%d goroutines: %s", len(group), goroutineState(group))
		t.line("%sgoroutines %s", detailIndent, t.list(len(group), func(i int) string { return strconv.FormatUint(group[i].ID, 10) }))
	}
	t.backtrace(first.OwnBacktrace(), first.OSThread)
	if at := first.CreatedBy; at != nil {
		parent := ""
		if parents := distinct(group, func(g *inspect.Goroutine) uint64 { return g.Parent }); len(parents) > 1 {
			parent = fmt.Sprintf(" in %d goroutines", len(parents))
		} else if parents[0] != 0 {
			parent = fmt.Sprintf(" in goroutine %d", parents[0])
		}
		t.line("created by %s%s%s", at.Name(0), sourcePlace(at.Lines[0], false), parent)
	}
}

// goroutineState says what goroutines that are alike do.
func goroutineState(group []*inspect.Goroutine) string {
	first := group[0]
	state := cmp.Or(first.Status(), "in an unknown state")
	waits := distinct(group, func(g *inspect.Goroutine) uint64 { return uint64(g.Waited.Truncate(time.Second)) })
	if longest := time.Duration(waits[len(waits)-1]); len(waits) > 1 {
		state += fmt.Sprintf(", the longest for about %s", longest)
	} else if longest > 0 {
		state += fmt.Sprintf(", for about %s", longest)
	}
	if first.OSThread != 0 && len(group) == 1 {
		state += fmt.Sprintf(", on thread %d", first.OSThread)
	}
	if first.Locked {
		state += ", locked to thread"
	}
	return state
}
