package golang

import (
	"encoding/binary"
	"errors"
	"reflect"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/pclntab"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// Scheduler says where a file's runtime keeps its goroutines. Its addresses are those that the file states.
type Scheduler struct {
	allgs uint64
	// The descriptor of the type g is among types, and the names of states and of wait reasons are among tables.
	types, tables []uint64
}

// maxCandidates bounds the addresses that are tried as a type or as a table.
const maxCandidates = 64

// FindScheduler returns nil and no error for a file that holds no Go runtime.
func FindScheduler(file *elffile.File) (*Scheduler, error) {
	// Only a file that has lost its sections is worth a search.
	if file.Section(".go.buildinfo") == nil && file.Section(".text") != nil {
		return nil, nil
	}
	table, err := pclntab.Open(file)
	if table == nil {
		return nil, err
	}
	return program{file, table}.findScheduler()
}

func (p program) findScheduler() (*Scheduler, error) {
	s := &Scheduler{
		allgs:  sliceLoaded(p.code("runtime.forEachG")),
		types:  addressesTaken(p.code("runtime.malg")),
		tables: addressesTaken(append(p.code("runtime.waitReason.String"), p.code("runtime.goroutineheader")...)),
	}
	if s.allgs == 0 {
		return nil, errors.New("the runtime's list of them was not found")
	}
	s.types, s.tables = s.types[:min(len(s.types), maxCandidates)], s.tables[:min(len(s.tables), maxCandidates)]
	return s, nil
}

// A type's descriptor has its reflect.Kind in some bits of one byte.
const kindAt, kindMask = 23, 31

// field is a member of a struct, as the descriptor that reflection uses gives it.
type field struct{ offset, size, descriptor uint64 }

// readFields returns the members of a struct type by name, or nil. Stripping leaves descriptors, which the collector needs.
func readFields(memory runtimes.Memory, descriptor uint64) map[string]field {
	const fieldsAt, fieldSize, maxFields, maxSize = 56, 3 * wordSize, 256, 4096
	r := runtimes.Reader{Memory: memory}
	size, first, count := r.Word(descriptor), r.Word(descriptor+fieldsAt), r.Word(descriptor+fieldsAt+wordSize)
	if reflect.Kind(r.Byte(descriptor+kindAt)&kindMask) != reflect.Struct || count < 2 || count > maxFields || size > maxSize {
		return nil
	}
	// Go 1.18 keeps a flag below each offset. The structs that are read have no padding after their first member.
	shift := 0
	if r.Word(first+fieldSize+2*wordSize) == 2*r.Word(r.Word(first+wordSize)) {
		shift = 1
	}
	fields := map[string]field{}
	for at := first; at < first+count*fieldSize; at += fieldSize {
		name, f := r.Word(at), field{descriptor: r.Word(at + wordSize), offset: r.Word(at+2*wordSize) >> shift}
		if f.size = r.Word(f.descriptor); r.Err != nil || f.offset > size || f.size > size-f.offset {
			return nil
		}
		fields[string(r.Fill(name+2, make([]byte, r.Byte(name+1))))] = f
	}
	return fields
}

// layout has the members of g that are read. One that a release lacks has no size, and reads as zero.
type layout struct {
	stackLow, stackHigh, m, sp, pc, bp, syscallSP, syscallPC, syscallBP field
	status, id, waitSince, waitReason, lockedM, parent, goPC, startPC   field
	// stops counts the times that it has stopped running, modulo 256.
	stops field
	// size reaches to the end of the last of them.
	size uint64
}

// readLayout fails unless a descriptor is that of g.
func readLayout(memory runtimes.Memory, descriptor uint64) (l layout, ok bool) {
	g := readFields(memory, descriptor)
	member := func(f field, size uint64) field {
		if f.size != size {
			return field{}
		}
		l.size = max(l.size, f.offset+size)
		return f
	}
	word := func(name string) field { return member(g[name], wordSize) }
	within := func(outer, name string) field {
		f := readFields(memory, g[outer].descriptor)[name]
		f.offset += g[outer].offset
		return member(f, wordSize)
	}
	l.stackLow, l.stackHigh = within("stack", "lo"), within("stack", "hi")
	l.sp, l.pc, l.bp = within("sched", "sp"), within("sched", "pc"), within("sched", "bp")
	l.syscallSP, l.syscallPC, l.syscallBP = word("syscallsp"), word("syscallpc"), word("syscallbp")
	l.m, l.lockedM, l.id, l.parent = word("m"), word("lockedm"), word("goid"), word("parentGoid")
	l.waitSince, l.goPC, l.startPC = word("waitsince"), word("gopc"), word("startpc")
	l.status, l.waitReason = member(g["atomicstatus"], 4), member(g["waitreason"], 1)
	l.stops = member(g["trackingSeq"], 1)
	needed := []field{l.stackLow, l.stackHigh, l.sp, l.pc, l.syscallSP, l.syscallPC, l.m, l.id, l.status}
	return l, !slices.Contains(needed, field{})
}

// in returns the member's value in a copy of its struct.
func (f field) in(data []byte) uint64 {
	if f.size == wordSize {
		return binary.LittleEndian.Uint64(data[f.offset:])
	}
	var word [wordSize]byte
	copy(word[:], data[f.offset:f.offset+f.size])
	return binary.LittleEndian.Uint64(word[:])
}

// readNames returns a static array of short strings, and whatever follows that looks like more of it.
func readNames(memory runtimes.Memory, table uint64) (names []string) {
	const maxNames, maxLength = 128, 64
	r := runtimes.Reader{Memory: memory}
	for at := table; len(names) < maxNames; at += 2 * wordSize {
		start, length := r.Word(at), r.Word(at+wordSize)
		if length > maxLength {
			break
		}
		name := r.Fill(start, make([]byte, length))
		if r.Err != nil {
			break
		}
		names = append(names, string(name))
	}
	return names
}
