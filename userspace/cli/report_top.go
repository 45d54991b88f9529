package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"text/tabwriter"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
)

// collectorFrame stands above a garbage collector's own frames, so it has a total and, as a rule, no self.
const collectorFrame = "[GC]"

// topFunction is one line of the table. Shares are from 0 to 1, and of the profile before it was filtered.
type topFunction struct {
	Name       string  `json:"name"`
	File       string  `json:"file,omitempty"`
	Object     string  `json:"object,omitempty"`
	Self       int64   `json:"self"`
	Total      int64   `json:"total"`
	SelfShare  float64 `json:"self_share"`
	TotalShare float64 `json:"total_share"`
	BaseSelf   int64   `json:"base_self,omitempty"`
	BaseTotal  int64   `json:"base_total,omitempty"`
}

// weights returns what orders the table: a function's self and total or, in a difference, how far they moved.
func (f topFunction) weights() (self, total uint64) {
	distance := func(a, b int64) uint64 { return uint64(max(a, b)) - uint64(min(a, b)) }
	self, total = distance(f.Self, f.BaseSelf), distance(f.Total, f.BaseTotal)
	if f.Name == collectorFrame {
		self = total
	}
	return self, total
}

// rank fills in the heaviest functions or, in a difference, those that changed most.
func (v *view) rank(e *eventSummary, table *stacktable.Table, column int) {
	weights, _ := table.Weights(column)
	base := make([]stacktable.Weight, len(weights))
	if table.Difference {
		base, _ = table.Weights(len(table.Types) + column)
	}
	functions := []topFunction{}
	for id, frame := range table.Frames {
		now, was := weights[id], base[id]
		// A process is listed only for the samples that have no frames.
		if now.Self != 0 || was.Self != 0 || frame.Kind != stacktable.Process && (now.Total != 0 || was.Total != 0) {
			functions = append(functions, topFunction{
				Name: frame.Name, File: frame.File, Object: frame.Object, Self: now.Self, Total: now.Total, BaseSelf: was.Self, BaseTotal: was.Total,
				SelfShare: e.share(now.Self), TotalShare: e.share(now.Total),
			})
		}
	}
	slices.SortStableFunc(functions, func(a, b topFunction) int {
		aSelf, aTotal := a.weights()
		bSelf, bTotal := b.weights()
		self, total := cmp.Compare(bSelf, aSelf), cmp.Compare(bTotal, aTotal)
		if v.order == "total" {
			return cmp.Or(total, self)
		}
		return cmp.Or(self, total)
	})
	if v.count > 0 && len(functions) > v.count {
		rest := slices.DeleteFunc(functions[v.count:], func(f topFunction) bool { return f.Name != collectorFrame })
		functions = functions[:v.count+len(rest)]
	}
	e.Functions = functions
}

func (e *eventSummary) printTop(text *bytes.Buffer) {
	if len(e.Functions) == 0 {
		return
	}
	columns := tabwriter.NewWriter(text, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintf(columns, "%s  function\n", e.headings())
	for _, f := range e.Functions {
		_, _ = fmt.Fprintf(columns, "%s%s  %s\n", e.cells(f.Self, f.BaseSelf), e.cells(f.Total, f.BaseTotal), f.Name)
	}
	_ = columns.Flush() // into memory
}

// headings returns the headings over the cells of a self and a total.
func (e *eventSummary) headings() string {
	if e.Base != nil {
		return "self\tchange\ttotal\tchange\t"
	}
	return "self\tshare\ttotal\tshare\t"
}

// cells returns a value, and its share or its change.
func (e *eventSummary) cells(value, base int64) string {
	if e.Base != nil {
		return stacktable.Amount(value, e.Unit) + "\t" + signedAmount(value-base, e.Unit) + "\t"
	}
	return fmt.Sprintf("%s\t%.1f%%\t", stacktable.Amount(value, e.Unit), stacktable.Percent(value, e.Total))
}

func signedAmount(value int64, unit string) string {
	if value > 0 {
		return "+" + stacktable.Amount(value, unit)
	}
	return stacktable.Amount(value, unit)
}
