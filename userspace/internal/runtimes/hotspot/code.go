package hotspot

import (
	"cmp"
	"errors"
	"slices"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// These are HOTSPOT_BETWEEN and HOTSPOT_PARKED.
	between, parked = 1, 2

	maxPartBytes, maxInlinedMethods, maxInlineDepth = 4 << 20, 4096, 256
	// maxMethodBytes bounds the names and lines of all the methods in one nmethod.
	maxMethodBytes = 4 << 20
)

var errGone = errors.New("the code is gone")

// ReadCode implements runtimes.Scripted.
func (b *build) ReadCode(in *runtimes.Instance, id source.CodeID) (runtimes.Code, error) {
	memory := paged(in.Memory)
	memory.copied = in.Copied
	defer memory.forget()
	r := &runtimes.Reader{Memory: memory}
	switch id.Print >> kindShift {
	case kindFixed:
		if id.Address == parked {
			return runtimes.Fixed{Location: stack.NewMarker("parked frames")}, nil
		}
		return &stub{name: "interpreter"}, nil
	case kindMethod:
		head := b.readMethodHead(r, id.Address)
		if m := b.readMethod(r, &head); m != nil && r.Err == nil && (id.Print == head.print || id.Print == head.weakPrint) {
			return m, nil
		}
		return nil, errGone
	}
	found, used := b.readBlob(r.Memory, id.Address)
	if !used || found.Print != id.Print {
		return nil, errGone
	}
	if !found.isMethod() {
		return b.readStub(r, in.Bias, &found), r.Err
	}
	code := b.readCompiled(r, &found, in.Codes)
	if code == nil || len(memory.known) > 0 && !b.isStillThere(in.Memory, id) {
		return nil, errGone
	}
	code.isDense = b.isDense(in)
	return code, nil
}

// isStillThere vouches for what was read after the sample. What an nmethod refers to is freed only after it has lost its
// method or its block.
func (b *build) isStillThere(live runtimes.Memory, id source.CodeID) bool {
	memory := paged(live)
	defer memory.forget()
	again, used := b.readBlob(memory, id.Address)
	return used && again.Print == id.Print && wordAt(memory, id.Address+uint64(b.nmethodMethod)) != 0
}

// isDense goes by the flag as it was first seen. A tool that sets it later changes no code that is compiled by then.
func (b *build) isDense(in *runtimes.Instance) bool {
	id := source.CodeID{Address: in.Bias + b.debugEverywhere}
	dense, known := in.Codes.Shared(id).(bool)
	if !known && b.debugEverywhere != 0 {
		r := runtimes.Reader{Memory: in.Memory}
		if dense = r.Byte(id.Address) == 1; r.Err == nil {
			in.Codes.Share(id, dense)
		}
	}
	return dense
}

// compiled is an nmethod: the code that a compiler has made of a method and those inlined in it.
type compiled struct {
	method *method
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
	scope  *scope
}

// scope is a bytecode of a method, and the call at which that was inlined.
type scope struct {
	method          *method
	caller          *scope
	bytecode, depth int32
}

// Locate implements runtimes.Code. A position is the offset of the next instruction, doubled, plus one unless that
// follows a call. Where the compiler has recorded nothing, only the outermost method is known.
func (c *compiled) Locate(position uint32) *stack.Location {
	offset, isInterrupted := position/2, position%2 == 1
	i, found := slices.BinarySearchFunc(c.places, offset, func(p place, offset uint32) int { return cmp.Compare(p.offset, offset) })
	if isInterrupted && c.isDense && found {
		i++ // a place describes the instructions before it
	}
	at := &scope{method: c.method, bytecode: -1}
	if i < len(c.places) && (c.isDense || found && !isInterrupted) {
		at = c.places[i].scope
	}
	var lines []stack.Line
	for ; at != nil; at = at.caller {
		if !at.method.hidden {
			lines = append(lines, at.method.lineAt(at.bytecode))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return &stack.Location{Kind: stack.Script, Lines: lines}
}

// scopeReader decodes the debug information of one nmethod.
type scopeReader struct {
	*build
	codes   *runtimes.Codes
	memory  runtimes.Memory
	data    []byte
	table   uint64
	methods map[uint64]*method
	scopes  map[uint32]*scope
	// held counts towards maxMethodBytes, and unshared is a part of it.
	held, unshared int
}

func (b *build) readCompiled(r *runtimes.Reader, found *blob, codes *runtimes.Codes) *compiled {
	f := readFields(r, found.Address, b.NmethodBytes)
	s := scopeReader{build: b, codes: codes, memory: r.Memory, table: b.methods.in(f, found.Address), methods: map[uint64]*method{}, scopes: map[uint32]*scope{}}
	c := &compiled{method: s.method(f.word(b.nmethodMethod))}
	if c.method == nil {
		return nil
	}
	read := func(start, end part) []byte {
		if size := end.in(f, found.Address) - start.in(f, found.Address); size <= maxPartBytes {
			own := runtimes.Reader{Memory: r.Memory}
			return own.Fill(start.in(f, found.Address), make([]byte, size))
		}
		return nil
	}
	s.data = read(b.scopes, b.scopesEnd)
	for entry := range slices.Chunk(read(b.places, b.placesEnd), int(b.placeBytes)) {
		at, outermost := s.scope(fields(entry).uint32(b.placeScope), 0), (*scope)(nil)
		for outermost = at; outermost != nil && outermost.caller != nil; {
			outermost = outermost.caller
		}
		if outermost != nil && outermost.method == c.method {
			c.places = append(c.places, place{uint32(found.code) + fields(entry).uint32(b.placePC), at})
		}
	}
	c.places = slices.Clone(c.places)
	c.bytes = s.unshared + len(c.places)*int(unsafe.Sizeof(place{})) + len(s.scopes)*int(unsafe.Sizeof(scope{}))
	return c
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

func (s *scopeReader) method(address uint64) *method {
	m, known := s.methods[address]
	if !known && len(s.methods) < maxInlinedMethods && s.held < maxMethodBytes {
		r := &runtimes.Reader{Memory: s.memory}
		head := s.readMethodHead(r, address)
		id := source.CodeID{Address: address, Print: head.print}
		// Most methods are inlined in many others.
		if m, known = s.codes.Shared(id).(*method); !known {
			if m = s.readMethod(r, &head); m != nil && r.Err == nil && head.hasLines == (m.lines != nil) {
				s.codes.Share(id, m)
			} else if m != nil {
				s.unshared += m.Bytes()
			}
		}
		if m != nil {
			s.held += m.Bytes()
		}
		s.methods[address] = m
	}
	return m
}

// scope returns nil unless all of the scope and its callers can be read. It begins with the offset of its caller's, the
// method's number in the nmethod's table, and the bytecode's index plus one.
func (s *scopeReader) scope(offset uint32, depth int) *scope {
	if known, ok := s.scopes[offset]; ok || offset == 0 || uint64(offset) >= uint64(len(s.data)) || depth > maxInlineDepth {
		return known
	}
	s.scopes[offset] = nil
	rest := s.data[offset:]
	next := func() (digit uint8) {
		if len(rest) > 0 {
			digit, rest = rest[0], rest[1:]
		}
		return digit
	}
	caller, number, bytecode := s.readNumber(next), s.readNumber(next), int32(s.readNumber(next))-1
	if number == 0 {
		return nil
	}
	at := &scope{method: s.method(wordAt(s.memory, s.table+uint64(number-1)*wordSize)), bytecode: bytecode}
	if at.caller = s.scope(caller, depth+1); at.caller != nil {
		at.depth = at.caller.depth + 1
	}
	if at.method == nil || caller != 0 && at.caller == nil || at.depth > maxInlineDepth {
		return nil
	}
	s.scopes[offset] = at
	return at
}
