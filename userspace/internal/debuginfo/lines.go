package debuginfo

import (
	"debug/dwarf"
	"math"
	"path"
	"slices"
	"sort"

	"github.com/stackweave/stackweave/internal/cursor"
)

// The opcodes of a line program that move a register that we keep.
const (
	lineExtended       = 0
	lineCopy           = 1
	lineAdvancePC      = 2
	lineAdvanceLine    = 3
	lineSetFile        = 4
	lineSetColumn      = 5
	lineConstAddPC     = 8
	lineFixedAdvancePC = 9

	lineEndSequence = 1
	lineSetAddress  = 2
)

const (
	contentPath, contentDirectory = 1, 2

	maxRows  = 4 << 20
	maxFiles = math.MaxUint16
)

// lineTable maps a unit's addresses to source positions.
type lineTable struct {
	unit        *unit
	directories []pathEntry
	files       []pathEntry
	rows        []row
	sequences   []sequence
	spans       spans // owned by sequences
}

// pathEntry is resolved when first needed, since a unit names hundreds of headers.
type pathEntry struct {
	name      Value
	directory uint64
	resolved  string
}

type row struct {
	offset, line uint32 // offset is from the start of the sequence
	file, column uint16
}

type sequence struct {
	start       uint64
	first, last uint32
}

type lineHeader struct {
	instructionSize, lineRange, opcodeBase uint8
	lineBase                               int8
	operandCounts                          []byte
}

// readLines returns as much of a unit's table as can be read.
func (u *unit) readLines() *lineTable {
	t := &lineTable{unit: u}
	start := u.root.Value(dwarf.AttrStmtList)
	if !start.Present() {
		return t
	}
	prefix := cursor.Cursor{Data: u.file.read("line", start.Number, 12)}
	length, offsetSize := readLength(&prefix)
	program := cursor.Cursor{Data: u.file.read("line", start.Number+uint64(prefix.Position), length)}
	version := program.Unsigned(2)
	if version >= 5 {
		program.Skip(2)
	}
	c := cursor.Cursor{Data: slices.Clone(program.Bytes(program.Unsigned(offsetSize)))} // file names keep it alive
	h := lineHeader{instructionSize: c.Byte()}
	if version >= 4 {
		c.Skip(1)
	}
	c.Skip(1)
	h.lineBase, h.lineRange, h.opcodeBase = int8(c.Byte()), c.Byte(), c.Byte()
	h.operandCounts = c.Bytes(uint64(h.opcodeBase) - 1)
	if c.Overrun || version < 2 || version > 5 || h.lineRange == 0 {
		return t
	}
	if version >= 5 {
		t.directories = u.readPaths(&c, offsetSize)
		t.files = u.readPaths(&c, offsetSize)
	} else {
		t.directories = append([]pathEntry{{name: u.root.Value(dwarf.AttrCompDir)}}, readOldPaths(&c, false)...)
		t.files = append([]pathEntry{{}}, readOldPaths(&c, true)...)
	}
	t.run(&program, &h)
	return t
}

func (u *unit) readPaths(c *cursor.Cursor, offsetSize int) []pathEntry {
	type field struct {
		content uint64
		form    Form
	}
	fields := make([]field, c.Byte())
	for i := range fields {
		fields[i] = field{c.ULEB(), Form(c.ULEB())}
	}
	paths := make([]pathEntry, min(c.ULEB(), maxFiles, uint64(len(c.Data))))
	for i := range paths {
		for _, field := range fields {
			switch v := readValue(c, field.form, offsetSize); {
			case c.Overrun:
				return paths[:i]
			case field.content == contentPath:
				v.unit = u
				paths[i].name = v
			case field.content == contentDirectory:
				paths[i].directory = v.Number
			}
		}
	}
	u.file.reader.spend(len(paths) * len(fields))
	return paths
}

func readOldPaths(c *cursor.Cursor, areFiles bool) (paths []pathEntry) {
	for name := c.Text(); len(name) > 0 && len(paths) < maxFiles-1; name = c.Text() {
		entry := pathEntry{name: Value{Form: formString, Bytes: name}}
		if areFiles {
			entry.directory, _, _ = c.ULEB(), c.ULEB(), c.ULEB()
		}
		paths = append(paths, entry)
	}
	return paths
}

// lineState is the registers of a line program, and the sequence that it is in.
type lineState struct {
	address, line, file, column uint64
	start                       uint64
	first                       int
}

func (t *lineTable) run(c *cursor.Cursor, h *lineHeader) {
	var list []span
	t.rows = make([]row, 0, min(len(c.Data)/4, maxRows))
	s := lineState{line: 1, file: 1}
	step := uint64(h.instructionSize)
	for c.More() && len(t.rows) < maxRows {
		switch opcode := c.Byte(); {
		case opcode >= h.opcodeBase:
			adjusted := opcode - h.opcodeBase
			s.address += uint64(adjusted/h.lineRange) * step
			s.line += uint64(int64(h.lineBase) + int64(adjusted%h.lineRange))
			t.add(&s)
		case opcode == lineExtended:
			operands := cursor.Cursor{Data: c.Bytes(c.ULEB())}
			switch operands.Byte() {
			case lineSetAddress:
				s.address = operands.Unsigned(addressSize)
			case lineEndSequence:
				list = t.endSequence(list, &s)
			}
		case opcode == lineCopy:
			t.add(&s)
		case opcode == lineAdvancePC:
			s.address += c.ULEB() * step
		case opcode == lineAdvanceLine:
			s.line += uint64(c.SLEB())
		case opcode == lineSetFile:
			s.file = c.ULEB()
		case opcode == lineSetColumn:
			s.column = c.ULEB()
		case opcode == lineConstAddPC:
			s.address += uint64((255-h.opcodeBase)/h.lineRange) * step
		case opcode == lineFixedAdvancePC:
			s.address += c.Unsigned(2)
		default:
			for range h.operandCounts[opcode-1] {
				c.ULEB()
			}
		}
	}
	t.rows, t.spans = slices.Clone(t.rows), newSpans(list)
}

// add keeps only the last row at an address: the others cover no instruction.
func (t *lineTable) add(s *lineState) {
	if len(t.rows) == s.first {
		s.start = s.address
	}
	next := row{uint32(s.address - s.start), uint32(s.line), uint16(min(s.file, maxFiles)), uint16(min(s.column, math.MaxUint16))}
	if last := len(t.rows) - 1; last >= s.first && t.rows[last].offset == next.offset {
		t.rows[last] = next
		return
	}
	t.rows = append(t.rows, next)
}

func (t *lineTable) endSequence(list []span, s *lineState) []span {
	if code := (Range{s.start, s.address}); len(t.rows) == s.first || len(list) >= maxRanges || t.unit.file.reader.discarded(code) {
		t.rows = t.rows[:s.first]
	} else {
		list = append(list, span{code, uint64(len(t.sequences))})
		t.sequences = append(t.sequences, sequence{s.start, uint32(s.first), uint32(len(t.rows))})
	}
	*s = lineState{line: 1, file: 1, first: len(t.rows)}
	return list
}

func (t *lineTable) at(address uint64) (row, bool) {
	found, ok := t.spans.at(address)
	if !ok {
		return row{}, false
	}
	sequence := t.sequences[found.owner]
	rows := t.rows[sequence.first:sequence.last]
	after := sort.Search(len(rows), func(i int) bool { return uint64(rows[i].offset) > address-sequence.start })
	return rows[max(after, 1)-1], true
}

// path returns a file's path, which is absolute if the compiler's directory was.
func (t *lineTable) path(index uint64) string {
	if index >= uint64(len(t.files)) {
		return ""
	}
	entry := &t.files[index]
	if entry.resolved == "" {
		name := entry.name.Text()
		if name == "" {
			return ""
		}
		if entry.directory != 0 {
			name = t.within(entry.directory, name)
		}
		entry.resolved = path.Clean(t.within(0, name))
		t.unit.file.reader.spend(len(entry.resolved))
	}
	return entry.resolved
}

func (t *lineTable) within(directory uint64, name string) string {
	if path.IsAbs(name) || directory >= uint64(len(t.directories)) {
		return name
	}
	return path.Join(t.directories[directory].name.Text(), name)
}

func (t *lineTable) memory() int {
	const pathBytes = 100
	return 12*cap(t.rows) + 16*cap(t.sequences) + t.spans.memory() + pathBytes*(len(t.files)+len(t.directories))
}
