package hotspot

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxPartBytes, maxInlinedMethods, maxInlineDepth = 4 << 20, 4096, 256
	// maxMethodBytes bounds the names and lines of all the methods in one nmethod.
	maxMethodBytes = 4 << 20
)

// compiled is an nmethod: the code that a compiler has made of a method and those inlined in it.
type compiled struct {
	// methods has its own first.
	methods []*method
	// scopes has the method as a whole first. They are most of what a JVM makes us keep, so they hold no pointers.
	scopes []scope
	// places are in the order of their offsets in the blob.
	places []place
	// isDense says that there are places for all instructions, and not for safepoints alone.
	isDense bool
	// bytes leaves out the methods that are shared.
	bytes int
}

func (c *compiled) Bytes() int { return c.bytes }

type place struct {
	offset uint32
	scope  int32
}

// noScope is the caller of an outermost scope, and stands for one that cannot be read.
const noScope = -1

// scope is a bytecode of a method, and the call at which that was inlined.
type scope struct {
	caller, bytecode int32
	method, depth    uint16
}

// Locate implements runtimes.Code. A position is the offset of the next instruction, doubled, plus one unless that
// follows a call. Where the compiler has recorded nothing, only the outermost method is known.
func (c *compiled) Locate(position uint32) *stack.Location {
	offset, isInterrupted := position/2, position%2 == 1
	i, found := slices.BinarySearchFunc(c.places, offset, func(p place, offset uint32) int { return cmp.Compare(p.offset, offset) })
	if isInterrupted && c.isDense && found {
		i++ // a place describes the instructions before it
	}
	at := int32(0)
	if i < len(c.places) && (c.isDense || found && !isInterrupted) {
		at = c.places[i].scope
	}
	lines := make([]stack.Line, 0, c.scopes[at].depth+1)
	for ; at != noScope; at = c.scopes[at].caller {
		if m := c.methods[c.scopes[at].method]; !m.hidden {
			lines = append(lines, m.lineAt(c.scopes[at].bytecode))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return &stack.Location{Kind: stack.Script, Lines: lines}
}

const scopeBias = 1 - noScope

// spareReaders keeps the memory of the tables that a reader needs for one nmethod.
var spareReaders = sync.Pool{New: func() any { return &scopeReader{methodAt: map[uint64]int{}, methodNumbered: map[uint64]int{}} }}

func (s *scopeReader) free() {
	clear(s.methods)
	clear(s.methodAt)
	clear(s.methodNumbered)
	*s = scopeReader{
		methods: s.methods[:0], scopes: s.scopes[:0], places: s.places[:0], data: s.data[:0], entries: s.entries[:0],
		methodAt: s.methodAt, methodNumbered: s.methodNumbered, scopeAt: s.scopeAt[:0],
	}
	spareReaders.Put(s)
}

// scopeReader decodes the debug information of one nmethod.
type scopeReader struct {
	*build
	methods []*method
	scopes  []scope
	places  []place

	codes  *runtimes.Codes
	memory runtimes.Memory
	// data has the scopes, and entries the places.
	data, entries []byte
	table         uint64
	// methodAt and methodNumbered have indexes, by a method's address and by its number in the table. One that cannot be
	// read has -1.
	methodAt, methodNumbered map[uint64]int
	// scopeAt has, for each byte of data, the index of the scope that begins there plus scopeBias, or zero until that is read.
	scopeAt []int32
	// held counts towards maxMethodBytes, and unshared is a part of it.
	held, unshared int
}

func (b *build) readCompiled(r *runtimes.Reader, found *blob, codes *runtimes.Codes) *compiled {
	f := readFields(r, found.Address, b.NmethodBytes)
	s := spareReaders.Get().(*scopeReader)
	defer s.free()
	s.build, s.codes, s.memory, s.table = b, codes, r.Memory, b.methods.in(f, found.Address)
	if s.method(f.word(b.nmethodMethod)) < 0 {
		return nil
	}
	s.scopes = append(s.scopes, scope{caller: noScope, bytecode: -1})
	read := func(into []byte, start, end part) []byte {
		if size := end.in(f, found.Address) - start.in(f, found.Address); size <= maxPartBytes {
			own := runtimes.Reader{Memory: r.Memory}
			return own.Fill(start.in(f, found.Address), append(into, make([]byte, size)...))
		}
		return nil
	}
	s.data, s.entries = read(s.data, b.scopes, b.scopesEnd), read(s.entries, b.places, b.placesEnd)
	s.scopeAt = append(s.scopeAt, make([]int32, len(s.data))...)
	for entry := range slices.Chunk(s.entries, int(b.placeBytes)) {
		if at := s.scope(fields(entry).uint32(b.placeScope), 0); at != noScope {
			s.places = append(s.places, place{uint32(found.code) + fields(entry).uint32(b.placePC), at})
		}
	}
	return &compiled{
		methods: slices.Clone(s.methods), scopes: slices.Clone(s.scopes), places: slices.Clone(s.places),
		bytes: s.unshared + len(s.methods)*wordSize + len(s.scopes)*int(unsafe.Sizeof(scope{})) + len(s.places)*int(unsafe.Sizeof(place{})),
	}
}

func (p part) in(f fields, address uint64) uint64 {
	if p.pointer != 0 {
		address = f.word(p.pointer)
	}
	if p.offset != 0 {
		address += uint64(f.uint32(p.offset))
	}
	if p.shortOffset != 0 {
		address += f.uint16(p.shortOffset)
	}
	return address
}

// method returns an index in s.methods, or -1.
func (s *scopeReader) method(address uint64) int {
	if index, known := s.methodAt[address]; known {
		return index
	} else if len(s.methodAt) >= maxInlinedMethods || s.held >= maxMethodBytes {
		return -1
	}
	r := &runtimes.Reader{Memory: s.memory}
	head := s.readMethodHead(r, address)
	id := source.CodeID{Address: address, Print: head.print}
	// Most methods are inlined in many others.
	m, shared := s.codes.Shared(id).(*method)
	if !shared {
		if m = s.readMethod(r, &head); m == nil {
			s.methodAt[address] = -1
			return -1
		} else if r.Err == nil && head.hasLines == (m.lines != nil) {
			s.codes.Share(id, m)
		} else {
			s.unshared += m.Bytes()
		}
	}
	s.methodAt[address], s.methods, s.held = len(s.methods), append(s.methods, m), s.held+m.Bytes()
	return len(s.methods) - 1
}

// scope returns noScope unless all of the scope and its callers can be read, and they lead to the nmethod's own method.
// It begins with the offset of its caller's, the method's number in the nmethod's table, and the bytecode's index plus one.
func (s *scopeReader) scope(offset uint32, depth int) int32 {
	switch {
	case offset == 0 || uint64(offset) >= uint64(len(s.data)):
		return noScope
	case s.scopeAt[offset] != 0:
		return s.scopeAt[offset] - scopeBias
	case depth > maxInlineDepth:
		return noScope
	}
	s.scopeAt[offset] = noScope + scopeBias
	rest := s.data[offset:]
	next := func() (digit uint8) {
		if len(rest) > 0 {
			digit, rest = rest[0], rest[1:]
		}
		return digit
	}
	caller, number, bytecode := s.readNumber(next), s.readNumber(next), int32(s.readNumber(next))-1
	if number == 0 {
		return noScope
	}
	method, known := s.methodNumbered[uint64(number)]
	if !known {
		method = s.method(wordAt(s.memory, s.table+uint64(number-1)*wordSize))
		s.methodNumbered[uint64(number)] = method
	}
	at := scope{caller: s.scope(caller, depth+1), bytecode: bytecode, method: uint16(method)}
	if at.caller != noScope {
		at.depth = s.scopes[at.caller].depth + 1
	}
	if method < 0 || at.caller == noScope && (caller != 0 || method != 0) || at.depth > maxInlineDepth {
		return noScope
	}
	s.scopeAt[offset], s.scopes = int32(len(s.scopes))+scopeBias, append(s.scopes, at)
	return int32(len(s.scopes) - 1)
}
