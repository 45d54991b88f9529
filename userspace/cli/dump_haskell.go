package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/stack"
)

// These records are part of the format of "dump --json". docs/haskell.md describes them.

type haskellRecord struct {
	Version     string `json:"ghc_version,omitempty"`
	Way         string `json:"way,omitempty"`
	SoughtStuck bool   `json:"sought_stuck"`
}

type groupRecord struct {
	Count   int      `json:"count"`
	Threads []uint64 `json:"threads"`
}

type tvarRecord struct {
	Address hexWord `json:"address"`
	Holds   string  `json:"holds,omitempty"`
}

type haskellThreadRecord struct {
	ID          uint64             `json:"id"`
	Label       string             `json:"label,omitempty"`
	TID         int                `json:"tid,omitempty"`
	BlockedIn   string             `json:"blocked_in,omitempty"`
	BlockedOn   hexWord            `json:"blocked_on,omitempty"`
	WaitsFor    uint64             `json:"waits_for,omitempty"`
	TVars       []tvarRecord       `json:"tvars,omitempty"`
	Stuck       bool               `json:"stuck,omitempty"`
	Complete    bool               `json:"complete"`
	Incomplete  stack.Reason       `json:"incomplete,omitempty"`
	CostCentres []costCentreRecord `json:"cost_centres,omitempty"`
}

type costCentreRecord struct {
	Module string `json:"module"`
	Label  string `json:"label"`
	Span   string `json:"span"`
}

type stgRecord struct {
	Address      hexWord `json:"address"`
	Closure      string  `json:"closure_type"`
	Size         uint64  `json:"size"`
	Referent     hexWord `json:"refers_to,omitempty"`
	ReferentType string  `json:"refers_to_type,omitempty"`
	ReferentCode string  `json:"refers_to_code,omitempty"`
}

// haskell adds to the record of a process.
func (j *jsonStream) haskell(haskell *inspect.Haskell) {
	if haskell == nil {
		return
	}
	j.text(`,"haskell":`)
	j.open(haskellRecord{haskell.Version, haskell.Way, haskell.SoughtStuck})
	groups := haskell.Groups()
	j.list(`,"groups"`, len(groups), func(i int) {
		group := groupRecord{Count: len(groups[i])}
		for _, t := range groups[i] {
			group.Threads = append(group.Threads, t.ID)
		}
		j.open(group)
	})
	j.list(`,"threads"`, len(haskell.Threads), func(i int) {
		t := &haskell.Threads[i]
		j.open(newHaskellThreadRecord(t))
		j.frames(t.OwnBacktrace(), t.OSThread)
	})
	j.text("}")
}

func newHaskellThreadRecord(t *inspect.HaskellThread) haskellThreadRecord {
	r := haskellThreadRecord{
		ID: t.ID, Label: t.Label, TID: t.OSThread, BlockedIn: t.BlockedIn, WaitsFor: t.WaitsFor, Stuck: t.Stuck,
		Complete: t.Incomplete == "", Incomplete: t.Incomplete,
	}
	if objectsOfWaits[t.BlockedIn].noun != "" {
		r.BlockedOn = hexOf(t.BlockedOn)
	}
	for _, tvar := range t.TVars {
		r.TVars = append(r.TVars, tvarRecord{hexOf(tvar.Address), tvar.Holds})
	}
	for _, centre := range t.CostCentres {
		r.CostCentres = append(r.CostCentres, costCentreRecord(centre))
	}
	return r
}

// newSTGRecord returns nil for a frame that is not on a Haskell stack.
func newSTGRecord(frame *stack.Frame) *stgRecord {
	h := frame.Haskell
	if h == nil || h.Closure == "" {
		return nil
	}
	r := &stgRecord{Address: hexOf(frame.SP), Closure: h.Closure, Size: frame.CFA - frame.SP, ReferentType: h.ReferentType}
	if h.Referent != 0 {
		r.Referent = hexOf(h.Referent)
	}
	if code := h.ReferentCode; code != nil {
		r.ReferentCode = code.Name(code.Depth() - 1)
	}
	return r
}

func isCollector(call stack.Call) bool {
	return call.Haskell != nil && call.Haskell.Collector && !call.Inlined()
}

func (t dumpText) stgDetails(r *stgRecord) {
	if r == nil {
		return
	}
	text := fmt.Sprintf("STG frame at %s: %s, size %d bytes", r.Address, r.Closure, r.Size)
	if r.Referent != "" {
		text += fmt.Sprintf(", %s %s", cmp.Or(referentRoles[r.Closure], "closure"), r.Referent)
	}
	if r.ReferentType != "" {
		text += fmt.Sprintf(" (%s %s)", r.ReferentType, r.ReferentCode)
	}
	t.line("%s%s", detailIndent, text)
}

var referentRoles = map[string]string{
	"UPDATE_FRAME": "thunk", "CATCH_FRAME": "handler", "CATCH_STM_FRAME": "handler", "CATCH_RETRY_FRAME": "alternative",
	"ATOMICALLY_FRAME": "transaction", "RET_FUN": "function", "RET_BCO": "bytecode", "UNDERFLOW_FRAME": "next chunk",
}

var objectsOfWaits = map[string]struct{ noun, format string }{
	"takeMVar": {"empty MVar", "%#x"}, "readMVar": {"empty MVar", "%#x"}, "putMVar": {"full MVar", "%#x"},
	"black hole": {"thunk", "%#x"}, "read": {"descriptor", "%d"}, "write": {"descriptor", "%d"},
}

// hostedCostCentres prints those of the Haskell threads on an OS thread. With callbacks there are several.
func (t dumpText) hostedCostCentres(haskell *inspect.Haskell, osThread int) {
	if haskell == nil {
		return
	}
	for i := range haskell.Threads {
		if thread := &haskell.Threads[i]; thread.OSThread == osThread {
			t.costCentres(thread)
		}
	}
}

func (t dumpText) costCentres(thread *inspect.HaskellThread) {
	if len(thread.CostCentres) > 0 {
		t.line("cost centres of Haskell thread %d:", thread.ID)
	}
	for _, centre := range thread.CostCentres {
		t.line("%s%s.%s at %s", detailIndent, centre.Module, centre.Label, centre.Span)
	}
}

func (t dumpText) haskellThreads(haskell *inspect.Haskell) {
	if haskell == nil {
		return
	}
	t.line("")
	t.line("GHC %s, way %s: %s", cmp.Or(haskell.Version, "of unknown version"), cmp.Or(haskell.Way, "unknown"), threadCount(len(haskell.Threads)))
	t.stuckThreads(haskell)
	for _, group := range t.haskellGroups(haskell) {
		first := group[0]
		t.line("")
		if len(group) == 1 {
			t.line("Haskell thread %s: %s", haskellName(first), t.haskellState(group))
		} else {
			t.line("%d Haskell threads: %s", len(group), t.haskellState(group))
			t.line("%sthreads %s", detailIndent, t.list(len(group), func(i int) string { return haskellName(group[i]) }))
		}
		t.backtrace(first.OwnBacktrace(), first.OSThread)
		if first.Stuck {
			t.line("[stuck]")
		}
		t.costCentres(first)
	}
}

// minGroup is the fewest threads that are printed as one. Fewer are worth seeing each with what it waits on.
const minGroup = 5

// haskellGroups returns what is printed as one, by the id of its first thread.
func (t dumpText) haskellGroups(haskell *inspect.Haskell) (groups [][]*inspect.HaskellThread) {
	for _, group := range haskell.Groups() {
		if len(group) >= minGroup && !t.all {
			groups = append(groups, group)
		} else {
			groups = slices.AppendSeq(groups, slices.Chunk(group, 1))
		}
	}
	slices.SortFunc(groups, func(a, b []*inspect.HaskellThread) int { return cmp.Compare(a[0].ID, b[0].ID) })
	return groups
}

func haskellName(thread *inspect.HaskellThread) string {
	return idAndName(int(thread.ID), thread.Label)
}

func (t dumpText) stuckThreads(haskell *inspect.Haskell) {
	if haskell == nil {
		return
	}
	var stuck []*inspect.HaskellThread
	for i := range haskell.Threads {
		if haskell.Threads[i].Stuck {
			stuck = append(stuck, &haskell.Threads[i])
		}
	}
	t.all = false // each is marked where it is printed, so the list is cut short even then
	if len(stuck) > 0 {
		t.line("%s stuck, which only an exception can wake: %s", strings.Replace(threadCount(len(stuck)), " ", " Haskell ", 1),
			t.list(len(stuck), func(i int) string { return haskellName(stuck[i]) }))
	}
}

// haskellState says what threads that are alike do. Of what they wait on, it names one and counts several.
func (t dumpText) haskellState(group []*inspect.HaskellThread) (state string) {
	first := group[0]
	switch {
	case first.BlockedIn != "":
		state = "blocked in " + first.BlockedIn
	case first.OSThread != 0:
		state = "running"
	default:
		state = "runnable"
	}
	if object := objectsOfWaits[first.BlockedIn]; object.noun != "" {
		if on := distinct(group, func(h *inspect.HaskellThread) uint64 { return h.BlockedOn }); len(on) == 1 {
			state += fmt.Sprintf(" on %s "+object.format, object.noun, on[0])
		} else {
			state += fmt.Sprintf(" on %d %ss", len(on), object.noun)
		}
	}
	state += t.tvars(group)
	if peers := distinct(group, func(h *inspect.HaskellThread) uint64 { return h.WaitsFor }); len(peers) > 1 {
		state += fmt.Sprintf(", waiting for %d Haskell threads", len(peers))
	} else if peers[0] != 0 {
		state += fmt.Sprintf(", waiting for Haskell thread %d", peers[0])
	}
	if first.OSThread != 0 && len(group) == 1 {
		state += fmt.Sprintf(", on OS thread %d", first.OSThread)
	} else if first.OSThread != 0 {
		state += ", each on an OS thread"
	}
	return state
}

// tvars names those that all the threads wait on, and counts the others.
func (t dumpText) tvars(group []*inspect.HaskellThread) string {
	waiters := map[uint64]int{}
	for _, thread := range group {
		for _, tvar := range thread.TVars {
			waiters[tvar.Address]++
		}
	}
	common := slices.DeleteFunc(slices.Clone(group[0].TVars), func(tvar inspect.TVar) bool { return waiters[tvar.Address] < len(group) })
	switch {
	case len(waiters) == 0:
		return ""
	case len(common) == 0:
		return fmt.Sprintf(" on %d TVars", len(waiters))
	}
	text := " on " + t.list(len(common), func(i int) string {
		return strings.TrimSuffix(fmt.Sprintf("TVar %#x (%s)", common[i].Address, common[i].Holds), " ()")
	})
	if others := len(waiters) - len(common); others > 0 {
		text += fmt.Sprintf(", and on %d that only some of them have read", others)
	}
	return text
}
