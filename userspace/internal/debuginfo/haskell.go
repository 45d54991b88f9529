package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"slices"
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
