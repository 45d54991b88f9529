package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"slices"
)

const maxStretches = 1 << 20

// Stretch is code that is all in one function and in one chain of inlined calls.
type Stretch struct {
	Range
	// StandIn is the first address of that part of the function which has such a chain.
	StandIn uint64
}

// Stretches returns those of all functions, in order. It reads every unit, but no line and no name. It is not ok past
// the limits.
func (r *Reader) Stretches() (list []Stretch, ok bool) {
	r.credit = r.allowance
	// Each address goes to the unit that Describe would ask.
	r.listedUnit(0)
	list = r.appendStretches(nil, slices.Clone(r.coverage.listed))
	r.scannedUnit(0)
	var unlisted []span
	for _, scanned := range r.coverage.scanned {
		for part, isListed := range r.coverage.listed.split(scanned.Range) {
			if !isListed {
				unlisted = append(unlisted, span{part.Range, scanned.owner})
			}
		}
	}
	list = r.appendStretches(list, unlisted)
	slices.SortFunc(list, func(a, b Stretch) int { return cmp.Compare(a.Start, b.Start) })
	return list, r.credit > 0 && len(list) <= maxStretches
}

// appendStretches takes ranges that are owned by units, and reads those in order.
func (r *Reader) appendStretches(list []Stretch, covered []span) []Stretch {
	slices.SortFunc(covered, func(a, b span) int { return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.Start, b.Start)) })
	p := painter{reader: r}
	var o *outline
	for i, part := range covered {
		if i == 0 || part.owner != covered[i-1].owner {
			r.scanBefore(part.owner) // while it is on the way
			if o = nil; r.main.held > keptBytes {
				r.main.forgetUnits()
			}
			if u := r.main.unitAt(part.owner); u != nil {
				r.keepLoaded(0)
				o = r.readFunctions(u)
			}
		}
		if o == nil {
			continue
		}
		for function, isFunction := range o.functions.split(part.Range) {
			if r.credit <= 0 || len(list) > maxStretches {
				return list
			}
			if isFunction && o.enter(function.owner) {
				list = p.paint(list, &o.current, function.Range)
			}
		}
	}
	return list
}

// painter is the scratch space for finding the innermost scope of every address of a function at once.
type painter struct {
	reader *Reader
	// chains has, for each scope, the first that calls the same functions.
	chains []int32
	calls  map[call]int32
	// The addresses from one of cuts up to the next have the chain in painted.
	cuts     []uint64
	painted  []int32
	standIns []uint64
}

type call struct {
	caller int32
	origin Key
}

func (p *painter) findChains(f *function) {
	const keptCalls = 256
	// To clear a map costs as much as its largest size.
	if p.calls == nil || len(p.calls) > keptCalls {
		p.calls = map[call]int32{}
	}
	clear(p.calls)
	p.chains = append(p.chains[:0], 0)
	for _, s := range f.scopes[1:] {
		c := call{caller: p.chains[s.parent]}
		if origin, ok := s.entry.Value(dwarf.AttrAbstractOrigin).Entry(); ok {
			c.origin = origin.Key()
		}
		if _, known := p.calls[c]; !known {
			p.calls[c] = int32(len(p.chains))
		}
		p.chains = append(p.chains, p.calls[c])
	}
}

// paint appends the stretches of a part of a function. As in outline.innermost, the last range that holds an address counts.
func (p *painter) paint(list []Stretch, f *function, part Range) []Stretch {
	r := p.reader
	r.spend(len(f.scopes) + len(f.ranges))
	p.findChains(f)
	p.cuts = append(p.cuts[:0], part.Start)
	for _, code := range f.ranges {
		for _, cut := range [...]uint64{code.Start, code.End} {
			if part.Holds(cut) {
				p.cuts = append(p.cuts, cut)
			}
		}
	}
	slices.Sort(p.cuts)
	p.cuts = slices.Compact(p.cuts)
	p.painted = append(p.painted[:0], make([]int32, len(p.cuts))...)
	for i := 0; i < len(f.ranges) && r.credit > 0; i++ {
		from, _ := slices.BinarySearch(p.cuts, f.ranges[i].Start)
		to, _ := slices.BinarySearch(p.cuts, f.ranges[i].End)
		r.spend((to - from) / 8)
		for ; from < to; from++ {
			p.painted[from] = p.chains[f.owners[i]]
		}
	}
	p.standIns = append(p.standIns[:0], make([]uint64, len(p.chains))...)
	for i, chain := range p.painted {
		if i > 0 && chain == p.painted[i-1] {
			continue
		}
		if i > 0 {
			list[len(list)-1].End = p.cuts[i]
		}
		p.standIns[chain] = cmp.Or(p.standIns[chain], p.cuts[i])
		list = append(list, Stretch{Range{p.cuts[i], part.End}, p.standIns[chain]})
	}
	return list
}
