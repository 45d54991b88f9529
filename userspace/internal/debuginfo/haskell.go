package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

const languageHaskell = 0x18

// stretchHaskell extends each procedure of a Haskell unit to the next. GHC before 9.2 ends them at their first block.
func stretchHaskell(u *unit, procedures []span) {
	if u.root.Value(dwarf.AttrLanguage).Number != languageHaskell {
		return
	}
	slices.SortFunc(procedures, func(a, b span) int { return cmp.Compare(a.Start, b.Start) })
	whole := u.root.AppendRanges(nil)
	for i := range procedures {
		if i+1 < len(procedures) {
			procedures[i].End = procedures[i+1].Start
		} else if len(whole) == 1 {
			procedures[i].End = max(procedures[i].End, whole[0].End)
		}
	}
}

// HaskellProcedure is what a build with -g says of a procedure.
type HaskellProcedure struct {
	// Binding is the source binding that it comes from, such as "parse.go". It is empty if GHC knows none: the name in
	// the DWARF is then a compiler's label, and the lines that cover the entry are left over from the code before.
	Binding string
	// Entry and At are the places of the entry and of the address that was asked about, or zero.
	Entry, At stack.Line
	// Siblings are the starts of some of the module's procedures.
	Siblings []uint64
	// UnitFile is the source file of the module, as the compiler was given it.
	UnitFile string
}

// HaskellProcedure describes an address in the procedure at entry.
func (r *Reader) HaskellProcedure(entry, address uint64) (found HaskellProcedure, ok bool) {
	const siblings = 256
	scopes := r.Scopes(entry)
	if len(scopes) != 1 {
		return found, false
	}
	o := r.outlineCovering(entry)
	if o == nil {
		return found, false
	}
	// Later releases start a procedure one byte early, for debuggers that step back from a return address.
	if code, covered := o.functions.at(entry); !covered || entry-code.Start > 1 {
		return found, false
	}
	found.UnitFile = o.unit.root.Value(dwarf.AttrName).Text()
	for i := 0; i < len(o.functions); i += 1 + len(o.functions)/siblings {
		found.Siblings = append(found.Siblings, o.functions[i].Start+1)
	}
	if found.Entry = o.lines.since(entry, entry); found.Entry.Line != 0 {
		found.Binding = scopes[0].Value(dwarf.AttrName).Text()
	}
	found.At = o.lines.since(entry, address)
	return found, true
}

// since returns the place of an address, if its row starts no earlier than at first.
func (t *lineTable) since(first, address uint64) stack.Line {
	row, ok := t.at(address)
	if sequence, _ := t.spans.at(address); !ok || t.sequences[sequence.owner].start+uint64(row.offset) < first {
		return stack.Line{}
	}
	return stack.Line{File: t.path(uint64(row.file)), Line: int(row.line), Column: int(row.column)}
}
