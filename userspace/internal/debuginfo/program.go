package debuginfo

import (
	"debug/dwarf"
	"slices"
	"unsafe"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/userspace/stack"
)

// program is the index of one unit's code.
type program struct {
	// unit has the entries: it is the split unit, where there is one.
	unit      *unit
	lines     *lineTable
	functions spans // owned by the offsets of their entries
	// qualified is set for the languages whose names are qualified by their scopes.
	qualified bool
	// fixedBytes is the memory of all but names and current.
	fixedBytes int
	names      map[Key]*name
	// current is the function that was last looked into.
	current function
}

// function lists the scopes of a function in the order of their entries: itself first, then its inlined calls.
type function struct {
	scopes []scope
	ranges []Range
	owners []int32 // the scope of each range
}

type scope struct {
	entry  Entry
	parent int32
	// name is nil, and call is zero, until they are needed.
	name *name
	call position
}

type position struct {
	file         string
	line, column int
}

func (r *Reader) readProgram(u *unit) *program {
	p := &program{unit: r.splitUnit(u), lines: u.readLines()}
	p.qualified = qualifiesNames(p.unit.root.Value(dwarf.AttrLanguage).Number)
	var list []span
	var ranges []Range
	// This loop is where the time goes, so it decodes no more than it must.
	u = p.unit
	c := cursor.Cursor{Data: r.load(u)}
	for c.Skip(u.root.offset); c.More() && len(list) < maxRanges; {
		offset := c.Position
		shape := u.shapeAt(&c)
		if shape == nil {
			continue
		}
		if !shape.hasCode || shape.tag != dwarf.TagSubprogram {
			u.skipAttributes(&c, shape)
			continue
		}
		c.Position = offset
		if e := u.next(&c); e.shape != nil {
			ranges = e.AppendRanges(ranges[:0])
			for _, code := range ranges {
				list = append(list, span{code, uint64(offset)})
			}
		}
	}
	stretchHaskell(u, list)
	p.functions = newSpans(list)
	p.fixedBytes = unitBytes + u.abbreviations.memory() + p.lines.memory() + p.functions.memory()
	return p
}

// innermost returns the index in p.current of the deepest scope at an address, and the range of its function.
func (p *program) innermost(address uint64) (int32, Range) {
	found, ok := p.functions.at(address)
	f := &p.current
	if ok && (len(f.scopes) == 0 || f.scopes[0].entry.offset != found.owner) {
		var e Entry
		if e, ok = p.unit.entryAt(found.owner); ok {
			f.read(e)
		}
	}
	if !ok {
		return -1, Range{}
	}
	p.unit.file.reader.spend(len(f.ranges) / 8)
	for i, code := range slices.Backward(f.ranges) {
		if code.Holds(address) {
			return f.owners[i], found.Range
		}
	}
	return 0, found.Range
}

func (f *function) read(e Entry) {
	f.scopes, f.ranges, f.owners = append(f.scopes[:0], scope{entry: e, parent: -1}), f.ranges[:0], f.owners[:0]
	// enclosing holds the scope around each depth, or -1 inside a nested function.
	enclosing := make([]int32, 1, 32)
	e.Walk(func(below Entry, depth int) bool {
		parent := enclosing[depth-1]
		switch tag := below.Tag(); {
		case tag == dwarf.TagSubprogram:
			parent = -1
		case tag == dwarf.TagInlinedSubroutine && parent >= 0:
			f.scopes = append(f.scopes, scope{entry: below, parent: parent})
			parent = int32(len(f.scopes) - 1)
			for f.ranges = below.AppendRanges(f.ranges); len(f.owners) < len(f.ranges); {
				f.owners = append(f.owners, parent)
			}
		}
		enclosing = append(enclosing[:depth], parent)
		return len(f.ranges) < maxRanges && len(f.scopes) < maxScopes
	})
}

// describe returns code whose lines have no names yet, and adds those to the batch.
func (p *program) describe(address uint64, b *batch) Code {
	var at position
	row, hasRow := p.lines.at(address)
	if hasRow {
		at = position{p.lines.path(uint64(row.file)), int(row.line), int(row.column)}
	}
	innermost, function := p.innermost(address)
	if innermost < 0 {
		if !hasRow {
			return Code{}
		}
		b.names = append(b.names, &name{})
		return Code{Lines: []stack.Line{{File: at.file, Line: at.line, Column: at.column}}}
	}
	depth := 0
	for i := innermost; i >= 0; i = p.current.scopes[i].parent {
		depth++
	}
	lines := make([]stack.Line, 0, depth)
	p.unit.file.reader.spend(depth * int(unsafe.Sizeof(stack.Line{})))
	for i := innermost; i >= 0; i = p.current.scopes[i].parent {
		s := &p.current.scopes[i]
		if s.name == nil {
			s.name = p.nameOf(s.entry, b.texts)
			s.call = position{line: int(uint32(s.entry.Value(dwarf.AttrCallLine).Number)), column: int(uint16(s.entry.Value(dwarf.AttrCallColumn).Number))}
			if file := s.entry.Value(dwarf.AttrCallFile); file.Present() {
				s.call.file = p.lines.path(file.Number)
			}
		}
		lines = append(lines, stack.Line{StartLine: s.name.line, File: at.file, Line: at.line, Column: at.column})
		b.names, at = append(b.names, s.name), s.call
	}
	return Code{Lines: lines, Function: function}
}

// forget drops what refers to entries, and so keeps their bytes alive.
func (p *program) forget() { p.names, p.current = nil, function{} }

func (p *program) memory() int {
	const nameBytes, scopeBytes = 200, 150
	total := p.fixedBytes + nameBytes*len(p.names) + scopeBytes*cap(p.current.scopes) + 20*cap(p.current.ranges)
	if holder := p.unit.file; p.unit.skeleton != nil && holder != holder.reader.archive {
		total += int(holder.elf.Size) + holder.memory()
	}
	return total
}
