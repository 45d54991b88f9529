package pclntab

import (
	"encoding/binary"
	"math"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	inlineIndexTable = 2 // among a function's pcdata
	inlineTreeData   = 3 // among its funcdata
	maxInlineDepth   = 256
)

// inlinedCall is a node of a function's inline tree.
type inlinedCall struct {
	name      uint32
	site      uint32 // an instruction whose position is that of the call, from the function's start
	startLine int
}

// Lines returns the source positions of an address in f: the innermost inlined call first and f itself last.
func (t *Table) Lines(f Function, address uint64) []stack.Line {
	t.lock()
	defer t.mutex.Unlock()
	var lines []stack.Line
	if indexes, tree, ok := t.inlineTree(&f, t.funcdata()); ok {
		// A node always comes after its parent, which rules out cycles.
		for child := int32(math.MaxInt32); len(lines) < maxInlineDepth; {
			index := t.valueAt(&f, indexes, address)
			if index < 0 || index >= child {
				break
			}
			call, ok := t.inlinedCall(tree, index)
			if !ok || uint64(call.site) >= f.End-f.Start {
				break
			}
			lines = append(lines, t.line(&f, address, call.name, call.startLine))
			child, address = index, f.Start+uint64(call.site)
		}
	}
	return append(lines, t.line(&f, address, f.name, f.startLine))
}

func (t *Table) line(f *Function, address uint64, nameIndex uint32, startLine int) stack.Line {
	name := t.reader.text(t.names, nameIndex)
	line := stack.Line{Function: name, SystemName: name, StartLine: max(0, startLine)}
	line.Line = max(0, int(t.valueAt(f, f.lines, address)))
	if file := t.valueAt(f, f.files, address); file >= 0 {
		if index, ok := t.reader.uint32(t.units.start + 4*(uint64(f.unit)+uint64(file))); ok {
			line.File = t.reader.text(t.fileNames, index)
		}
	}
	return line
}

// inlineTables returns the table that gives each address its node, and the offset of the nodes in the funcdata.
func (t *Table) inlineTables(f *Function) (indexes, offset uint32, ok bool) {
	if f.tableCount <= inlineIndexTable || f.funcdataCount <= inlineTreeData {
		return 0, 0, false
	}
	indexes, _ = t.reader.uint32(f.extras + 4*inlineIndexTable)
	offset, ok = t.reader.uint32(f.extras + 4*(uint64(f.tableCount)+inlineTreeData))
	return indexes, offset, ok && offset != math.MaxUint32
}

// inlineTree is inlineTables with the nodes' offset in the file.
func (t *Table) inlineTree(f *Function, funcdata uint64) (indexes uint32, tree uint64, ok bool) {
	indexes, offset, ok := t.inlineTables(f)
	if !ok || funcdata == 0 {
		return 0, 0, false
	}
	tree, ok = t.file.OffsetOf(funcdata + uint64(offset))
	return indexes, tree, ok
}

func (t *Table) inlinedCall(tree uint64, index int32) (inlinedCall, bool) {
	var node [20]byte
	field := func(i int) uint32 { return binary.LittleEndian.Uint32(node[4*i:]) }
	if t.hasStartLines {
		ok := t.reader.read(node[:16], tree+16*uint64(index))
		return inlinedCall{name: field(1), site: field(2), startLine: int(int32(field(3)))}, ok
	}
	ok := t.reader.read(node[:], tree+20*uint64(index))
	return inlinedCall{name: field(3), site: field(4)}, ok
}
