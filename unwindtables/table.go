package unwindtables

import (
	"encoding/binary"
	"iter"
)

// LineSize is the size of a table's lines, which is that of a cache line.
const LineSize = 64

// The layout that bpf/core/table.h describes.
const (
	spanBits  = 15
	spanSize  = 1 << spanBits
	nodeKeys  = 30
	leafKeys  = 16
	runRules  = 7
	unusedKey = 0xffff
	// unusedStart lies beyond every row that starts in a run; the distance into a run is clipped below it.
	unusedStart = 0xff
)

// Table gives the Rule for every file offset. The kernel reads the same bytes.
type Table struct{ lines []byte }

// Bytes returns the table's lines. They work wherever they are copied to, and must not be changed.
func (t *Table) Bytes() []byte { return t.lines }

func (t *Table) line(index uint32) []byte { return t.lines[uint64(index)*LineSize:][:LineSize] }

func (t *Table) spans() (first, count uint32) {
	return binary.LittleEndian.Uint32(t.lines), binary.LittleEndian.Uint32(t.lines[4:])
}

// Lookup returns the rule at a file offset.
func (t *Table) Lookup(offset uint64) Rule {
	rule, _ := t.find(offset)
	return rule
}

// Range is a stretch of code and its rule.
type Range struct {
	// Start and End are file offsets.
	Start, End uint64
	Rule       Rule
}

// Ranges yields each longest range of code that has one rule, in order. It leaves out what has none.
func (t *Table) Ranges() iter.Seq[Range] {
	return func(yield func(Range) bool) {
		first, count := t.spans()
		var current Range
		for offset := uint64(first) << spanBits; offset <= uint64(first+count)<<spanBits; {
			rule, length := t.find(offset)
			if rule != current.Rule {
				if current.End = offset; current.Rule.Kind != RuleNone && !yield(current) {
					return
				}
				current = Range{Start: offset, Rule: rule}
			}
			offset += uint64(length)
		}
	}
}

// find returns the rule at an offset, and a number of bytes from there over which it stays the same.
func (t *Table) find(offset uint64) (Rule, int) {
	first, count := t.spans()
	span, key, limit := offset>>spanBits-uint64(first), int(offset%spanSize), spanSize
	if span >= uint64(count) {
		return Rule{}, limit - key
	}
	index := 1 + uint32(span)
	for deeper := true; deeper; {
		node := t.line(index)
		children := binary.LittleEndian.Uint32(node[2*nodeKeys:])
		if children == 0 {
			return Rule{}, limit - key
		}
		child, next := rank(node[:2*nodeKeys], key)
		index, deeper, limit = children>>1+uint32(child), children&1 != 0, min(limit, next)
	}
	leaf := t.line(index)
	entry, next := rank(leaf[2:2*leafKeys], key)
	limit = min(limit, next)
	start := int(binary.LittleEndian.Uint16(leaf[2*entry:]))
	run := t.line(index - uint32(binary.LittleEndian.Uint16(leaf[2*(leafKeys+entry):])))
	row := 0
	for int(run[row+1]) <= min(key-start, unusedStart-1) {
		row++
	}
	if run[row+1] != unusedStart {
		limit = start + int(run[row+1])
	}
	return unpackRule(binary.LittleEndian.Uint64(run[8+8*row:])), limit - key
}

// rank returns how many of the sorted keys are at most key, and the next one.
func rank(keys []byte, key int) (count, next int) {
	for ; 2*count < len(keys); count++ {
		if next := int(binary.LittleEndian.Uint16(keys[2*count:])); next > key {
			return count, next
		}
	}
	return count, unusedKey
}
