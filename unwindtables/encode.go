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

// run is the rows of one line so far.
type run struct {
	// start is the first row's offset, and last the last's.
	start, last uint64
	// starts holds a byte for each of the rows: its distance from start. The other bytes are unusedStart.
	starts, rows uint64
}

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
	// runLines holds, by a hash, the line of a run that was written. A clash only costs a line.
	runLines []uint32

	run run
	// rules holds those of the run, from index 1, as its line does.
	rules [1 + runRules]uint64
	// rule is the packed one that is in force.
	rule uint64
	// atPrologue says that the next row should start a run.
	atPrologue bool
}

// newEncoder prepares a table for the file offsets from start to end.
func newEncoder(start, end, sizeHint uint64) *encoder {
	first := start >> spanBits
	count := (end+spanSize-1)>>spanBits - first
	lines := make([]byte, (1+count)*LineSize, (1+count)*LineSize+sizeHint)
	binary.LittleEndian.PutUint32(lines, uint32(first))
	binary.LittleEndian.PutUint32(lines[4:], uint32(count))
	e := &encoder{table: Table{lines}, firstSpan: first, runLines: make([]uint32, 512<<min(bits.Len64(count/8), 7))}
	e.startSpan(first)
	return e
}

// startFunction tells that a prologue follows, which shares best in a run of its own.
func (e *encoder) startFunction() { e.atPrologue = true }

// set gives a rule to the offsets from start on. Each start must lie after the last.
func (e *encoder) set(start uint64, rule Rule) { e.setAll(start, []change{{0, rule.pack()}}) }

// setAll is set for each change. This loop is most of the cost of a table, so it keeps the run in registers.
func (e *encoder) setAll(function uint64, changes []change) {
	r, rule := e.run, e.rule
	for _, c := range changes {
		if c.rule == rule {
			continue
		}
		start := function + c.distance
		if start>>spanBits != e.span {
			e.run, e.rule = r, rule
			for e.span < start>>spanBits {
				e.endSpan()
			}
			r = e.run
		}
		if start == r.last {
			// The row that was carried into this span is empty.
			r = newRun(start)
		} else if start-r.last > shortRow || r.rows == runRules || e.atPrologue && start-r.start >= minRun {
			e.write(r)
			r = newRun(start)
		}
		r, rule, e.atPrologue = r.with(start), c.rule, false
		e.rules[r.rows&runRules] = rule
	}
	e.run, e.rule = r, rule
}

func newRun(start uint64) run { return run{start: start, starts: ^uint64(0)} }

func (r run) with(start uint64) run {
	return run{r.start, start, r.starts ^ (unusedStart^(start-r.start))<<(8*r.rows&63), r.rows + 1}
}

// startSpan carries the rule in force into a span.
func (e *encoder) startSpan(span uint64) {
	e.span, e.entries = span, e.entries[:0]
	e.run, e.rules[1] = newRun(span<<spanBits).with(span<<spanBits), e.rule
}

func (e *encoder) nextLine() uint32 { return uint32(len(e.table.lines) / LineSize) }

// write gives a run its entry, and a line unless it can share one. It has no loop over the rows, whose number the
// processor cannot predict.
func (e *encoder) write(r run) {
	const golden = 0x9e3779b97f4a7c15
	w := &e.rules
	w[0] = r.starts
	hash := w[0]*golden + w[1] + 3*w[2] + w[3]<<7 + 9*w[4] + w[5]<<11 + 5*w[6] + w[7]<<14
	slot, _ := bits.Mul64((hash^hash>>32)*golden, uint64(len(e.runLines)))
	index := e.runLines[slot]
	if index == 0 || e.nextLine()-index > maxRunDistance || !holdsWords((*[LineSize]byte)(e.table.line(index)), w) {
		index = e.nextLine()
		e.runLines[slot] = index
		for _, word := range w {
			e.table.lines = binary.LittleEndian.AppendUint64(e.table.lines, word)
		}
	}
	e.entries = append(e.entries, leafEntry{uint16(r.start % spanSize), index})
	clear(w[:])
}

func holdsWords(line *[LineSize]byte, words *[1 + runRules]uint64) bool {
	differ := func(i int) uint64 { return words[i] ^ binary.LittleEndian.Uint64(line[8*i:]) }
	return differ(0)|differ(1)|differ(2)|differ(3)|differ(4)|differ(5)|differ(6)|differ(7) == 0
}

func (e *encoder) endSpan() {
	if len(e.entries) > 0 || e.run.rows > 1 || e.rule != 0 {
		e.write(e.run)
		root := e.writeTree()
		copy(e.table.line(uint32(1+e.span-e.firstSpan)), root[:])
	}
	e.startSpan(e.span + 1)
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

// node returns a node over children that start at the keys. The first child's key is implied. children is twice the
// line of the first child, plus one if the children are nodes and not leaves.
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
