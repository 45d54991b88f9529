package unwindtables

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	// A row longer than shortRow ends its run. What is left is prologues and epilogues, which functions share.
	shortRow = 8
	// A run covers at least minRun bytes, so that two levels of nodes hold the leaves of any span.
	minRun = 3
	// A leaf reaches back 65,535 lines for a run. The margin is for the lines that one span can add meanwhile.
	maxRunDistance = 50_000
)

// run is a line of rules: their starts, a byte each, and then the rules themselves.
type run [1 + runRules]uint64

// leafEntry says that a run starts at a key.
type leafEntry struct {
	key  uint16
	line uint32
}

// encoder builds a table from rules in order of their offsets. Besides its output it holds one span.
type encoder struct {
	table     Table
	firstSpan uint64
	span      uint64
	entries   []leafEntry
	runLines  map[uint64]uint32 // by the run's hash

	run      run
	rows     int
	runStart uint64
	rowStart uint64
	rule     Rule
	// broken says that the next row should start a run.
	broken bool
}

// newEncoder prepares a table for the file offsets from start to end.
func newEncoder(start, end, sizeHint uint64) *encoder {
	first := start >> spanBits
	count := (end+spanSize-1)>>spanBits - first
	lines := make([]byte, (1+count)*LineSize, (1+count)*LineSize+sizeHint)
	binary.LittleEndian.PutUint32(lines, uint32(first))
	binary.LittleEndian.PutUint32(lines[4:], uint32(count))
	e := &encoder{table: Table{lines}, firstSpan: first, span: first, runLines: map[uint64]uint32{}}
	e.append(first<<spanBits, Rule{})
	return e
}

// startFunction tells that a prologue follows, which shares best in a run of its own.
func (e *encoder) startFunction() { e.broken = true }

// set gives a rule to the offsets from start on. Each start must lie after the last.
func (e *encoder) set(start uint64, rule Rule) {
	if rule == e.rule {
		return
	}
	for e.span < start>>spanBits {
		e.endSpan()
		e.append(e.span<<spanBits, e.rule)
	}
	if start == e.rowStart {
		// The row that was carried into this span is empty.
		e.rows = 0
	} else if e.rows == runRules || start-e.rowStart > shortRow || e.broken && start-e.runStart >= minRun {
		e.endRun()
	}
	e.append(start, rule)
	e.broken = false
}

func (e *encoder) append(start uint64, rule Rule) {
	if e.rows == 0 {
		e.run, e.runStart = run{^uint64(0)}, start
	}
	e.run[0] ^= (unusedStart ^ (start - e.runStart)) << (8 * e.rows)
	e.rows++
	e.run[e.rows], e.rowStart, e.rule = rule.pack(), start, rule
}

func (e *encoder) nextLine() uint32 { return uint32(len(e.table.lines) / LineSize) }

func (e *encoder) endRun() {
	var line [LineSize]byte
	var hash uint64
	for i, word := range e.run {
		binary.LittleEndian.PutUint64(line[8*i:], word)
		hash = bits.RotateLeft64((hash^word)*0x9e3779b97f4a7c15, 29)
	}
	index, seen := e.runLines[hash]
	if !seen || e.nextLine()-index > maxRunDistance || [LineSize]byte(e.table.line(index)) != line {
		if len(e.runLines) >= maxRunDistance {
			clear(e.runLines)
		}
		index = e.nextLine()
		e.runLines[hash] = index
		e.table.lines = append(e.table.lines, line[:]...)
	}
	e.entries = append(e.entries, leafEntry{uint16(e.runStart % spanSize), index})
	e.rows = 0
}

func (e *encoder) endSpan() {
	if len(e.entries) > 0 || e.rows > 1 || e.rule.Kind != RuleNone {
		e.endRun()
		root := e.writeTree()
		copy(e.table.line(uint32(1+e.span-e.firstSpan)), root[:])
	}
	e.span, e.entries, e.rows = e.span+1, e.entries[:0], 0
}

// writeTree writes the span's leaves, and the nodes below its root if it needs any, and returns the root.
func (e *encoder) writeTree() [LineSize]byte {
	firstLeaf := e.nextLine()
	keys := make([]uint16, 0, nodeKeys+1)
	for entries := range slices.Chunk(e.entries, leafKeys) {
		leaf := unusedKeys()
		for i, entry := range entries {
			binary.LittleEndian.PutUint16(leaf[2*i:], entry.key)
			binary.LittleEndian.PutUint16(leaf[2*(leafKeys+i):], uint16(e.nextLine()-entry.line))
		}
		keys = append(keys, entries[0].key)
		e.table.lines = append(e.table.lines, leaf[:]...)
	}
	if len(keys) <= nodeKeys+1 {
		return node(keys, firstLeaf<<1)
	}
	firstNode := e.nextLine()
	var upperKeys []uint16
	for keys := range slices.Chunk(keys, nodeKeys+1) {
		lower := node(keys, firstLeaf<<1)
		e.table.lines = append(e.table.lines, lower[:]...)
		upperKeys, firstLeaf = append(upperKeys, keys[0]), firstLeaf+nodeKeys+1
	}
	return node(upperKeys, firstNode<<1|1)
}

// node returns a node over children that start at the keys. The first child's key is implied.
func node(keys []uint16, children uint32) [LineSize]byte {
	line := unusedKeys()
	for i, key := range keys[1:] {
		binary.LittleEndian.PutUint16(line[2*i:], key)
	}
	binary.LittleEndian.PutUint32(line[2*nodeKeys:], children)
	return line
}

func unusedKeys() (line [LineSize]byte) {
	for i := 0; i < LineSize; i += 8 {
		binary.LittleEndian.PutUint64(line[i:], ^uint64(0))
	}
	return line
}

// finish ends the last rule at an offset, and returns the table.
func (e *encoder) finish(end uint64) *Table {
	e.set(end, Rule{})
	if _, count := e.table.spans(); e.span < e.firstSpan+uint64(count) {
		e.endSpan()
	}
	return &Table{e.table.lines}
}
