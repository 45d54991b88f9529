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
	var named []*stack.Location
	var namedOffsets []uint64
	for i, location := range file.LocateAll(wanted) {
		// The lack of a name is not kept, since a read may have failed.
		if locations[missing[i]] = location; len(location.Lines) > 0 || location.Kind == stack.Haskell {
			named, namedOffsets = append(named, location), append(namedOffsets, wanted[i])
		}
	}
	needsDWARF := slices.ContainsFunc(named, func(l *stack.Location) bool { return l.Kind != stack.Go })
	if len(named) > 0 && isIntact() && (!needsDWARF || !lacksDWARF(file)) {
		l.add(namedOffsets, named)
	}
	return locations
}

// lacksDWARF reports whether a later look-up might know more.
func lacksDWARF(file *symbolize.File) bool {
	lacks := true // if a parser panics
	file.DebugInfo(func(reader *debuginfo.Reader, _ uint64) { lacks = reader != nil && reader.IsPartial() })
	return lacks
}
