package unwindtables

import "github.com/stackweave/stackweave/internal/pclntab"

// goCode is the source of the rows of Go functions.
type goCode struct {
	table    *pclntab.Table
	function pclntab.Function
	spans    []pclntab.Span
	row      Row
}

func (g *goCode) locate(address uint64) (extent, error) {
	var ok bool
	if g.function, ok = g.table.FunctionAt(address); !ok {
		return extent{length: g.table.NextBoundary(address) - address}, nil
	}
	return extent{covered: true, length: g.function.End - address, start: g.function.Start, end: g.function.End}, nil
}

func (g *goCode) rows(from uint64, visit func(*Row) bool) error {
	g.spans = g.table.AppendSpans(g.spans[:0], g.function)
	for i := range g.spans {
		span := &g.spans[i]
		if span.End <= from {
			continue
		}
		g.row = goRow(span)
		if g.row.Start, g.row.End = span.Start, span.End; !visit(&g.row) {
			break
		}
	}
	return nil
}

func goRow(span *pclntab.Span) Row {
	row := frameRow(rsp, int64(span.Offset))
	switch span.Step {
	case pclntab.First:
		return endRow()
	case pclntab.Signal:
		return signalRow()
	case pclntab.ByBP:
		row.CFA.Register = rbp
	case pclntab.BySP:
	default:
		row.Go = uint8(span.Step)
	}
	if span.SavesRBP {
		row.Registers[rbp] = Recipe{Kind: AtCFA, Offset: -16}
	}
	// Go code keeps no register but rbp for its caller, except where C calls it.
	for i, register := range [...]uint8{rbx, r12, r13, r14, r15} {
		if span.HostSave == 0 {
			row.Registers[register].Kind = Undefined
		} else {
			row.Registers[register] = Recipe{Kind: AtCFA, Offset: int64(span.HostSave) + 8*int64(i)}
		}
	}
	return row
}
