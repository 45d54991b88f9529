package namecache

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// LocateAll is that of the log's file. It looks up only the offsets that the log lacks, and adds them if the file is then
// still intact.
func (l *Log) LocateAll(file *symbolize.File, offsets []uint64, isIntact func() bool) []*stack.Location {
	locations := make([]*stack.Location, len(offsets))
	for i, offset := range offsets {
		locations[i] = file.Place(offset)
	}
	missing := l.fill(offsets, locations)
	l.cache.hits.Add(int64(len(offsets) - len(missing)))
	wanted := make([]uint64, len(missing))
	for i, index := range missing {
		wanted[i] = offsets[index]
	}
	fresh, dear := file.LocateAll(wanted), []uint64(nil)
	for i, location := range fresh {
		if locations[missing[i]] = location; isDear(location) {
			dear = append(dear, wanted[i])
		}
	}
	if len(dear) > 0 && isIntact() && !lacksDWARF(file) {
		l.add(dear, slices.DeleteFunc(fresh, func(l *stack.Location) bool { return !isDear(l) }))
	}
	return locations
}

// isDear reports whether a location took DWARF or a search of Haskell code. A symbol table, or Go's, is as quick to
// read as a log.
func isDear(l *stack.Location) bool {
	return l.Kind == stack.Haskell || l.Kind == stack.Native && len(l.Lines) > 0 && l.Lines[0].File != ""
}

// lacksDWARF reports whether a later look-up might know more.
func lacksDWARF(file *symbolize.File) bool {
	lacks := true // if a parser panics
	file.DebugInfo(func(reader *debuginfo.Reader, _ uint64) { lacks = reader != nil && reader.IsPartial() })
	return lacks
}
