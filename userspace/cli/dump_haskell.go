package cli

import (
	"cmp"
	"fmt"

	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/stack"
)

// These records are part of the format of "dump --json". docs/haskell.md describes them.

type haskellRecord struct {
	Version string                `json:"ghc_version,omitempty"`
	Way     string                `json:"way,omitempty"`
	Threads []haskellThreadRecord `json:"threads"`
}

type haskellThreadRecord struct {
	ID        uint64  `json:"id"`
	Label     string  `json:"label,omitempty"`
	TID       int     `json:"tid,omitempty"`
	BlockedIn string  `json:"blocked_in,omitempty"`
	BlockedOn hexWord `json:"blocked_on,omitempty"`
	WaitsFor  uint64  `json:"waits_for,omitempty"`
	backtraceRecord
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

func newHaskellRecord(haskell *inspect.Haskell) *haskellRecord {
	if haskell == nil {
		return nil
	}
	r := &haskellRecord{haskell.Version, haskell.Way, []haskellThreadRecord{}}
	for _, t := range haskell.Threads {
		thread := haskellThreadRecord{
			ID: t.ID, Label: t.Label, TID: t.OSThread, BlockedIn: t.BlockedIn, WaitsFor: t.WaitsFor,
			backtraceRecord: newBacktraceRecord(&t.Backtrace, t.OSThread),
		}
		if objectsOfWaits[t.BlockedIn] != "" {
			thread.BlockedOn = hexOf(t.BlockedOn)
		}
		for _, centre := range t.CostCentres {
			thread.CostCentres = append(thread.CostCentres, costCentreRecord(centre))
		}
		r.Threads = append(r.Threads, thread)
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

var objectsOfWaits = map[string]string{
	"takeMVar": " on empty MVar %#x", "readMVar": " on empty MVar %#x", "putMVar": " on full MVar %#x",
	"black hole": " on thunk %#x", "read": " on descriptor %d", "write": " on descriptor %d",
}

// hostedCostCentres follows an OS thread's frames. With callbacks, it has several Haskell threads.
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
	for i := range haskell.Threads {
		thread := &haskell.Threads[i]
		t.line("")
		t.line("Haskell thread %s: %s", idAndName(int(thread.ID), thread.Label), haskellState(thread))
		t.backtrace(&thread.Backtrace, thread.OSThread)
		t.costCentres(thread)
	}
}

func haskellState(thread *inspect.HaskellThread) (state string) {
	switch {
	case thread.BlockedIn != "":
		state = "blocked in " + thread.BlockedIn
	case thread.OSThread != 0:
		state = "running"
	default:
		state = "runnable"
	}
	if format := objectsOfWaits[thread.BlockedIn]; format != "" {
		state += fmt.Sprintf(format, thread.BlockedOn)
	}
	if thread.WaitsFor != 0 {
		state += fmt.Sprintf(", waiting for Haskell thread %d", thread.WaitsFor)
	}
	if thread.OSThread != 0 {
		state += fmt.Sprintf(", on OS thread %d", thread.OSThread)
	}
	return state
}
