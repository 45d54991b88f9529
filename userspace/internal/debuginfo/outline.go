package debuginfo

import (
	"debug/dwarf"
	"slices"
	"unsafe"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/userspace/stack"
)

// outline says which line and which function each address of one unit belongs to.
type outline struct {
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

func (r *Reader) readOutline(u *unit) *outline {
	lines := u.readLines()
	o := r.readFunctions(u)
	o.lines, o.qualified = lines, qualifiesNames(o.unit.root.Value(dwarf.AttrLanguage).Number)
	o.fixedBytes = unitBytes + o.unit.abbreviations.memory() + o.lines.memory() + o.functions.memory()
	return o
}

// readFunctions returns an outline that has only its unit and functions.
func (r *Reader) readFunctions(u *unit) *outline {
	o := &outline{unit: r.splitUnit(u)}
	var list []span
	var ranges []Range
	// This loop is where the time goes, so it decodes no more than it must.
	u = o.unit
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
	o.functions = newSpans(list)
	return o
}

// enter makes the function whose entry is at an offset the current one, if it can be read.
func (o *outline) enter(offset uint64) bool {
	if f := &o.current; len(f.scopes) > 0 && f.scopes[0].entry.offset == offset {
		return true
	}
	e, ok := o.unit.entryAt(offset)
	if ok {
		o.current.read(e)
	}
	return ok
}

// innermost returns the index in o.current of the deepest scope at an address, and the range of its function.
func (o *outline) innermost(address uint64) (int32, Range) {
	found, ok := o.functions.at(address)
	if !ok || !o.enter(found.owner) {
		return -1, Range{}
	}
	f := &o.current
	o.unit.file.reader.spend(len(f.ranges) / 8)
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
func (o *outline) describe(address uint64, b *batch) Code {
	var at position
	row, hasRow := o.lines.at(address)
	if hasRow {
		at = position{o.lines.path(uint64(row.file)), int(row.line), int(row.column)}
	}
	innermost, function := o.innermost(address)
	if innermost < 0 {
		if !hasRow {
			return Code{}
		}
		b.names = append(b.names, &name{})
		return Code{Lines: []stack.Line{{File: at.file, Line: at.line, Column: at.column}}}
	}
	depth := 0
	for i := innermost; i >= 0; i = o.current.scopes[i].parent {
		depth++
	}
	lines := make([]stack.Line, 0, depth)
	o.unit.file.reader.spend(depth * int(unsafe.Sizeof(stack.Line{})))
	for i := innermost; i >= 0; i = o.current.scopes[i].parent {
		s := &o.current.scopes[i]
		if s.name == nil {
			s.name = o.nameOf(s.entry, b.texts)
			s.call = position{line: int(uint32(s.entry.Value(dwarf.AttrCallLine).Number)), column: int(uint16(s.entry.Value(dwarf.AttrCallColumn).Number))}
			if file := s.entry.Value(dwarf.AttrCallFile); file.Present() {
				s.call.file = o.lines.path(file.Number)
			}
		}
		lines = append(lines, stack.Line{StartLine: s.name.line, File: at.file, Line: at.line, Column: at.column})
		b.names, at = append(b.names, s.name), s.call
	}
	return Code{Lines: lines, Function: function}
}

// forget drops what refers to entries, and so keeps their bytes alive.
func (o *outline) forget() { o.names, o.current = nil, function{} }

func (o *outline) memory() int {
	const nameBytes, scopeBytes = 200, 150
	total := o.fixedBytes + nameBytes*len(o.names) + scopeBytes*cap(o.current.scopes) + 20*cap(o.current.ranges)
	if holder := o.unit.file; o.unit.skeleton != nil && holder != holder.reader.archive {
		total += int(holder.elf.Size) + holder.memory()
	}
	return total
}
