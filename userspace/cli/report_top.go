package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

type topOptions struct {
	count int
	order string
}

// topFunction is one line of the table. Its base is zero except in a difference.
type topFunction struct {
	name      string
	now, base stacktable.Weight
}

// printTop prints a table for the chosen event, or one for each.
func printTop(w io.Writer, p *stack.Profile, options export.Options, top topOptions) error {
	table, err := stacktable.New(p, stacktable.Options{Event: options.Event, Base: options.Base})
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for column := range table.Types {
		if column > 0 {
			text.WriteByte('\n')
		}
		top.printEvent(&text, table, column, p.Duration)
	}
	for _, note := range p.Notes {
		fmt.Fprintf(&text, "note: %s\n", printable.String(note))
	}
	_, err = text.WriteTo(w)
	return err
}

func (o topOptions) printEvent(text *bytes.Buffer, table *stacktable.Table, column int, duration time.Duration) {
	unit := table.Types[column].Unit
	functions, sum, baseSum := o.rank(table, column)
	fmt.Fprintf(text, "%s: %s", printable.String(table.Types[column].Event), stacktable.Quantity(sum, unit))
	if table.Difference {
		fmt.Fprintf(text, ", was %s (%s)", stacktable.Amount(baseSum, unit), signedAmount(sum-baseSum, unit))
	} else if duration > 0 {
		fmt.Fprintf(text, " in %s", duration.Round(time.Millisecond))
	}
	text.WriteByte('\n')
	if len(functions) == 0 {
		return
	}
	columns := tabwriter.NewWriter(text, 0, 0, 2, ' ', tabwriter.AlignRight)
	line := func(cells ...any) { _, _ = fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t  %s\n", cells...) }
	if table.Difference {
		line("self", "change", "total", "change", "function")
	} else {
		line("self", "share", "total", "share", "function")
	}
	for _, f := range functions {
		self, total := fmt.Sprintf("%.1f%%", stacktable.Percent(f.now.Self, sum)), fmt.Sprintf("%.1f%%", stacktable.Percent(f.now.Total, sum))
		if table.Difference {
			self, total = signedAmount(f.now.Self-f.base.Self, unit), signedAmount(f.now.Total-f.base.Total, unit)
		}
		line(stacktable.Amount(f.now.Self, unit), self, stacktable.Amount(f.now.Total, unit), total, f.name)
	}
	_ = columns.Flush() // into memory
}

// rank returns the heaviest functions or, in a difference, those that changed most.
func (o topOptions) rank(table *stacktable.Table, column int) (functions []topFunction, sum, baseSum int64) {
	weights, sum := table.Weights(column)
	base := make([]stacktable.Weight, len(weights))
	if table.Difference {
		base, baseSum = table.Weights(len(table.Types) + column)
	}
	for id, frame := range table.Frames {
		f := topFunction{frame.Name, weights[id], base[id]}
		// A process is listed only for the samples that have no frames.
		if f.now.Self != 0 || f.base.Self != 0 || frame.Kind != stacktable.Process && (f.now.Total != 0 || f.base.Total != 0) {
			functions = append(functions, f)
		}
	}
	distance := func(a, b int64) int64 { return max(a-b, b-a) }
	slices.SortStableFunc(functions, func(a, b topFunction) int {
		self := cmp.Compare(distance(b.now.Self, b.base.Self), distance(a.now.Self, a.base.Self))
		total := cmp.Compare(distance(b.now.Total, b.base.Total), distance(a.now.Total, a.base.Total))
		if o.order == "total" {
			return cmp.Or(total, self)
		}
		return cmp.Or(self, total)
	})
	if o.count > 0 {
		functions = functions[:min(len(functions), o.count)]
	}
	return functions, sum, baseSum
}

func signedAmount(value int64, unit string) string {
	if value > 0 {
		return "+" + stacktable.Amount(value, unit)
	}
	return stacktable.Amount(value, unit)
}
