// Package pclntab reads the table that Go 1.18 and later link into every program: its functions, their frame sizes,
// and their source lines. It reads on demand through a cache of 256 kB. Addresses are those that the file states.
package pclntab

import (
	"encoding/binary"
	"iter"
	"sort"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
)

// The flags of a function.
const (
	flagTopFrame = 1 << iota
	flagWritesSP
	flagAssembly
)

// maxSteps bounds the entries of PC-value tables that one call decodes.
const maxSteps = 1 << 22

// Table is the pclntab of one file. It is safe for concurrent use.
type Table struct {
	header
	module
	file *elffile.File

	// mutex guards the fields below, and the module's candidates. Only exported methods take it.
	mutex  sync.Mutex
	reader reader
	// steps is what is left of maxSteps in this call.
	steps int
	// funcdataBase is what funcdata has found.
	funcdataBase uint64
}

// Function is one Go function. Its range includes the padding that follows it.
type Function struct {
	Start, End uint64

	index                    int
	name, unit               uint32
	spTable, files, lines    uint32
	startLine                int
	extras                   uint64 // file offset of the pcdata array, which the funcdata array follows
	tableCount               uint32
	id, flags, funcdataCount uint8
}

// Open finds a file's table. It returns nil and no error for a file that holds no Go code.
func Open(file *elffile.File) (*Table, error) {
	header, module, err := locate(file)
	if header == nil {
		return nil, err
	}
	return &Table{header: *header, module: module, file: file, reader: reader{file: file.Reader}}, nil
}

// lock begins a call, with a fresh budget of steps.
func (t *Table) lock() {
	t.mutex.Lock()
	t.steps = maxSteps
}

// FunctionAt returns the Go function that holds an address.
func (t *Table) FunctionAt(address uint64) (Function, bool) {
	if address < t.text || address >= t.textEnd {
		return Function{}, false
	}
	t.lock()
	defer t.mutex.Unlock()
	f, ok := t.function(t.indexAfter(address) - 1)
	return f, ok && f.Start <= address && address < f.End
}

// NextBoundary returns the first address after the given one at which a function starts or the Go code ends.
// Beyond the Go code it returns the highest address.
func (t *Table) NextBoundary(address uint64) uint64 {
	if address < t.text {
		return t.text
	}
	if address >= t.textEnd {
		return ^uint64(0)
	}
	t.lock()
	defer t.mutex.Unlock()
	if next := t.indexAfter(address); next < t.count {
		return min(t.entry(next), t.textEnd)
	}
	return t.textEnd
}

// indexAfter returns the index of the first function that starts after an address, or the count.
func (t *Table) indexAfter(address uint64) int {
	return sort.Search(t.count, func(i int) bool { return t.entry(i) > address })
}

// Functions yields every Go function, in order of address and without overlap.
func (t *Table) Functions() iter.Seq[Function] {
	return func(yield func(Function) bool) {
		var end uint64
		for i := range t.count {
			t.lock()
			f, ok := t.function(i)
			t.mutex.Unlock()
			if !ok || f.Start < end {
				continue
			}
			if end = f.End; !yield(f) {
				return
			}
		}
	}
}

func (t *Table) entry(index int) uint64 {
	offset, _ := t.reader.uint32(t.functions.start + 8*uint64(index))
	return t.text + uint64(offset)
}

// function decodes the runtime's _func.
func (t *Table) function(index int) (Function, bool) {
	if index < 0 || index >= t.count {
		return Function{}, false
	}
	f := Function{Start: t.entry(index), End: t.entry(index + 1), index: index}
	var buffer [44]byte
	record := buffer[:40]
	if t.hasStartLines {
		record = buffer[:]
	}
	offset, ok := t.reader.uint32(t.functions.start + 8*uint64(index) + 4)
	at := t.functions.start + uint64(offset)
	if !ok || f.Start >= f.End || f.End > t.textEnd || !t.reader.read(record, at) {
		return Function{}, false
	}
	field := func(i int) uint32 { return binary.LittleEndian.Uint32(record[4*i:]) }
	f.name, f.spTable, f.files, f.lines, f.tableCount, f.unit = field(1), field(4), field(5), field(6), field(7), field(8)
	if t.hasStartLines {
		f.startLine = int(int32(field(9)))
	}
	last := record[len(record)-4:]
	f.id, f.flags, f.funcdataCount, f.extras = last[0], last[1], last[3], at+uint64(len(record))
	// C functions that Go's own linker placed among the Go ones have no tables.
	return f, f.spTable != 0
}

// run is a range of addresses over which a PC-value table holds one value.
type run struct {
	start, end uint64
	value      int32
}

// runs decodes a PC-value table: pairs of a zig-zag change of value and a length.
func (t *Table) runs(f *Function, table uint32) iter.Seq[run] {
	return func(yield func(run) bool) {
		if table == 0 || uint64(table) >= t.values.size {
			return
		}
		at := t.values.start + uint64(table)
		for r := (run{end: f.Start, value: -1}); r.end < f.End && t.steps > 0; t.steps-- {
			change := t.reader.uvarint(&at)
			if change == 0 && r.end != f.Start {
				return
			}
			length := t.reader.uvarint(&at)
			r = run{r.end, min(r.end+uint64(length), f.End), r.value + int32(change>>1^-(change&1))}
			if length == 0 || !yield(r) {
				return
			}
		}
	}
}

// valueAt returns a table's value at an address, or -1.
func (t *Table) valueAt(f *Function, table uint32, address uint64) int32 {
	for r := range t.runs(f, table) {
		if address < r.end {
			return r.value
		}
	}
	return -1
}
