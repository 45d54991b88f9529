package symbolize

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sort"
	"unsafe"
)

const entriesPerGroup = 16

type symbolEntry struct {
	start        uint64
	size, record uint32
}

// symbolList holds entries in order of their starts, at about six bytes each. It keeps the group that was read last unpacked.
type symbolList struct {
	count  int
	groups []symbolGroup
	// packed has three numbers for each entry: its distance from the one before, its size, and its record.
	packed []byte

	unpacked [entriesPerGroup]symbolEntry
	// unpackedEnd is the number of the unpacked group, plus one.
	unpackedEnd int
}

type symbolGroup struct {
	// reach is the highest end among the entries before the group.
	start, reach uint64
	offset       int
}

func (a symbolEntry) compare(b symbolEntry) int {
	if a.start != b.start {
		return cmp.Compare(a.start, b.start)
	}
	return cmp.Compare(b.size, a.size)
}

// sortSymbols deals the entries into buckets of addresses, in place. Sorting by comparison alone would be most of the
// time that it takes to index a table.
func sortSymbols(entries []symbolEntry) {
	const few, bucketBits = 32, 8
	low, high := uint64(math.MaxUint64), uint64(0)
	for _, entry := range entries {
		low, high = min(low, entry.start), max(high, entry.start)
	}
	if len(entries) <= few || low == high {
		slices.SortFunc(entries, symbolEntry.compare)
		return
	}
	shift := max(0, bits.Len64(high-low)-bucketBits)
	// A bucket is filled from its start to next.
	var starts [1<<bucketBits + 1]int
	for _, entry := range entries {
		starts[(entry.start-low)>>shift+1]++
	}
	for i := range 1 << bucketBits {
		starts[i+1] += starts[i]
	}
	next := starts
	for i := range 1 << bucketBits {
		for next[i] < starts[i+1] {
			to := (entries[next[i]].start - low) >> shift
			entries[next[i]], entries[next[to]] = entries[next[to]], entries[next[i]]
			next[to]++
		}
		if bucket := entries[starts[i]:starts[i+1]]; len(bucket) > 1 {
			sortSymbols(bucket)
		}
	}
}

func packSymbols(entries []symbolEntry) symbolList {
	list := symbolList{count: len(entries), groups: make([]symbolGroup, 0, len(entries)/entriesPerGroup+1)}
	var reach uint64
	var offset int
	var trial []byte
	for group := range slices.Chunk(entries, entriesPerGroup) {
		list.groups = append(list.groups, symbolGroup{group[0].start, reach, offset})
		trial = appendGroup(trial[:0], group)
		offset += len(trial)
		for _, entry := range group {
			reach = max(reach, entry.start+uint64(entry.size))
		}
	}
	list.packed = make([]byte, 0, offset)
	for group := range slices.Chunk(entries, entriesPerGroup) {
		list.packed = appendGroup(list.packed, group)
	}
	return list
}

func appendGroup(packed []byte, group []symbolEntry) []byte {
	previous := symbolEntry{start: group[0].start}
	for _, entry := range group {
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, entry.start-previous.start), uint64(entry.size))
		packed, previous = binary.AppendVarint(packed, int64(entry.record)-int64(previous.record)), entry
	}
	return packed
}

func (l *symbolList) memory() int {
	return cap(l.packed) + cap(l.groups)*int(unsafe.Sizeof(symbolGroup{}))
}

func (l *symbolList) group(number int) []symbolEntry {
	entries := l.unpacked[:min(entriesPerGroup, l.count-number*entriesPerGroup)]
	if l.unpackedEnd == number+1 {
		return entries
	}
	entry, packed := symbolEntry{start: l.groups[number].start}, l.packed[l.groups[number].offset:]
	for i := range entries {
		distance, a := binary.Uvarint(packed)
		size, b := binary.Uvarint(packed[a:])
		step, c := binary.Varint(packed[a+b:])
		entry, packed = symbolEntry{entry.start + distance, uint32(size), entry.record + uint32(step)}, packed[a+b+c:]
		entries[i] = entry
	}
	l.unpackedEnd = number + 1
	return entries
}

func (l *symbolList) at(i int) symbolEntry { return l.group(i / entriesPerGroup)[i%entriesPerGroup] }

// mayCover reports whether entry i, or one before it, may hold an address. It unpacks nothing.
func (l *symbolList) mayCover(i int, address uint64) bool {
	next := i/entriesPerGroup + 1
	return next == len(l.groups) || address < l.groups[next].reach
}

// after returns the index of the first entry that starts above address.
func (l *symbolList) after(address uint64) int {
	number := sort.Search(len(l.groups), func(i int) bool { return l.groups[i].start > address }) - 1
	if number < 0 {
		return 0
	}
	entries := l.group(number)
	return number*entriesPerGroup + sort.Search(len(entries), func(i int) bool { return entries[i].start > address })
}

// afterLabel is after, or zero unless the entry before has no size.
func (l *symbolList) afterLabel(address uint64) int {
	if next := l.after(address); next > 0 && l.at(next-1).size == 0 {
		return next
	}
	return 0
}
