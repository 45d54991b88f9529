package debuginfo

import (
	"cmp"
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Code describes an address.
type Code struct {
	// Lines holds the innermost inlined call first, and is nil if nothing is known. SystemName is the linkage name, if
	// there is one. Function is the name in the source, unless a linkage name of C++ or Rust says it better.
	// Where only the line table covers the address there is one line with no name.
	Lines []stack.Line
	// Function is the part of the outermost function that holds the address, or empty.
	Function Range
}

// batch is the names of the lines that one Describe has made, in that order.
type batch struct {
	names []*name
	texts texts
}

// request asks a unit about the address at an index.
type request struct {
	unit  uint64
	index int
}

// Describe returns what is known of each address. It goes through each section once where it can.
func (r *Reader) Describe(addresses []uint64) []Code {
	r.credit = r.allowance + workPerLookup*len(addresses)
	var listed, unlisted []request
	for i, address := range addresses {
		if offset, ok := r.listedUnit(address); ok {
			listed = append(listed, request{offset, i})
		} else {
			unlisted = append(unlisted, request{index: i})
		}
	}
	codes, b := make([]Code, len(addresses)), &batch{texts: texts{}}
	answer := func(requests []request) {
		slices.SortFunc(requests, func(a, b request) int {
			return cmp.Or(cmp.Compare(a.unit, b.unit), cmp.Compare(addresses[a.index], addresses[b.index]))
		})
		for _, request := range requests {
			if len(unlisted) > 0 {
				r.scanBefore(request.unit) // while it is on the way
			}
			if o := r.outlineAt(request.unit); o != nil {
				codes[request.index] = o.describe(addresses[request.index], b)
			}
		}
	}
	answer(listed)
	var scanned []request
	for _, unanswered := range unlisted {
		if offset, ok := r.scannedUnit(addresses[unanswered.index]); ok {
			scanned = append(scanned, request{offset, unanswered.index})
		}
	}
	answer(scanned)

	r.credit = max(r.credit, r.allowance)
	b.texts.read()
	for _, request := range slices.Concat(listed, scanned) {
		lines := codes[request.index].Lines
		for i := range lines {
			name := b.names[i]
			if name.qualifiers != nil && r.credit > 0 {
				name.source, name.qualifiers = new(name.qualified()), nil
				r.spend(len(*name.source))
			}
			lines[i].Function, lines[i].SystemName = textOf(name.source), textOf(name.linkage)
		}
		b.names = b.names[len(lines):]
	}
	return codes
}
