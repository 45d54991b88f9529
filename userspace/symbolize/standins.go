package symbolize

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
)

const (
	// maxEnds bounds the functions that hold one address and end in different places.
	maxEnds = 1024
	// maxSweptSections bounds the work for each stretch. A linked file has about forty.
	maxSweptSections = 256
)

// StandIns is for Stackweave's own packages, and for a file for which Unneeded is ok. It divides the code into stretches
// whose addresses all get the same functions, inlined ones included, and looks up none of their names. visit is told in
// order where each starts, and its stand-in: the first address in that function with those functions. That is zero
// for code in no function. functions yields the bounds that Options.FunctionAt gives. It is not ok past the limits.
func (f *File) StandIns(functions iter.Seq2[uint64, uint64], visit func(start, standIn uint64)) (ok bool) {
	if len(f.binary.Sections) > maxSweptSections {
		return false
	}
	f.withIndex(func() {
		s := sweep{file: f, visit: visit, passed: make([]int, len(f.index.tables))}
		if f.index.dwarf != nil {
			var isWhole bool
			if s.inlined, isWhole = f.index.dwarf.Stretches(); !isWhole {
				return
			}
		}
		for start, end := range functions {
			if address, loaded := f.binary.AddressOf(start); loaded {
				s.enterSymbols(address)
				s.enter(address, address+end-start)
			}
		}
		s.enterSymbols(math.MaxUint64)
		s.advance(math.MaxUint64)
		ok = !s.failed
	})
	return ok
}

// sweep goes through the code in order, and stops wherever a symbol or a function's call frame information starts or ends.
type sweep struct {
	file  *File
	visit func(start, standIn uint64)
	at    uint64
	// ends has those of the functions that hold at, the nearest last.
	ends []uint64
	// passed counts the entries of each symbol table that have been entered.
	passed []int
	// inlined has the stretches of DWARF that may lie ahead.
	inlined []debuginfo.Stretch
	failed  bool
}

// enterSymbols enters those that start up to a limit.
func (s *sweep) enterSymbols(limit uint64) {
	for {
		first, from := symbolEntry{start: limit}, -1
		for i, table := range s.file.index.tables {
			if s.passed[i] < table.count && table.at(s.passed[i]).start <= first.start {
				first, from = table.at(s.passed[i]), i
			}
		}
		if from < 0 {
			return
		}
		s.passed[from]++
		s.enter(first.start, first.start+uint64(first.size))
	}
}

func (s *sweep) enter(start, end uint64) {
	if s.failed = s.failed || start < s.at || len(s.ends) > maxEnds; s.failed {
		return
	}
	s.advance(start)
	if i, known := slices.BinarySearchFunc(s.ends, end, func(a, b uint64) int { return cmp.Compare(b, a) }); !known && end > start {
		s.ends = slices.Insert(s.ends, i, end)
	}
}

func (s *sweep) advance(to uint64) {
	for s.at < to {
		end, isBounded := to, len(s.ends) > 0
		if isBounded {
			end = min(end, s.ends[len(s.ends)-1])
		}
		// What lies outside the sections of code, or in one of stubs, stands for itself.
		section := s.file.sectionAt(s.at)
		if section != nil {
			end = s.at + min(end-s.at, section.Size-(s.at-section.Addr))
		}
		if section != nil && !holdsStubs(section) && (isBounded || s.file.isLabelled(s.at, end)) {
			s.divide(end)
		} else {
			s.visit(s.at, 0)
		}
		if s.at = end; isBounded && end == s.ends[len(s.ends)-1] {
			s.ends = s.ends[:len(s.ends)-1]
		}
	}
}

// isLabelled reports whether one label names some code that has neither a sized symbol nor call frame information.
func (f *File) isLabelled(start, end uint64) bool {
	// Most such code is padding, which this tells sooner than labelAt.
	if f.index.labels == nil || f.index.labels.afterLabel(start) == 0 {
		return false
	}
	label, named := f.labelAt(start)
	return named && end <= label.end
}

// divide visits the stretches of the function that lies from here to end.
func (s *sweep) divide(end uint64) {
	bias := s.file.index.bias
	for at := s.at; at < end; {
		for len(s.inlined) > 0 && s.inlined[0].End+bias <= at {
			s.inlined = s.inlined[1:]
		}
		standIn, next := at, end
		switch {
		case len(s.inlined) == 0:
		case at < s.inlined[0].Start+bias:
			next = s.inlined[0].Start + bias
		default:
			// One from before the function may be under another symbol.
			if found := s.inlined[0].StandIn + bias; s.at <= found && found <= at {
				standIn = found
			}
			next = s.inlined[0].End + bias
		}
		s.visit(at, standIn)
		at = next
	}
}
