package hscode

import "bytes"

// Kind is what the info table before a procedure says that it is.
type Kind uint8

// The kinds of procedure.
const (
	// Bare code has no info table of a closure: it is one of the runtime's routines or frames.
	Bare Kind = iota
	// TopLevel is a function or a constant whose closure is static. It is a binding of its module.
	TopLevel
	// Function is a local function or a lambda, and Thunk a suspended expression. Other code allocates their closures.
	Function
	Thunk
	Constructor
)

// Closure types, which are the same in every GHC from 8.10 on.
const (
	typeConstructor, typeLastConstructor = 1, 7
	typeFunction, typeStaticFunction     = 8, 14
	typeThunk, typeStaticThunk           = 15, 21
	typeSelector                         = 22
	typeFirstFrame, typeLastFrame        = 29, 36
	typeFirstSTMFrame, typeLastSTMFrame  = 55, 57
	typeAnnotationFrame                  = 65
)

const (
	// An info table ends with a word of layout, the closure type and the offset of the SRT.
	tableSize = 2 * word
	// A profiling build puts two words before that. Before those, a function has a word for how it takes its arguments,
	// and if that is unusual, one for their bitmap and one for the offset of its slow entry.
	profilingSize = 2 * word
	maxTableSize  = tableSize + profilingSize + 3*word

	maxFields, maxArity = 1 << 14, 1 << 10
	lastGenericCall     = 1
	lastCallPattern     = 31
)

// head is the entry of a procedure that has a closure.
type head struct {
	// start is that of its table.
	start, entry uint64
	// slow is where a function unpacks its arguments, or zero. That code lies before the function's own closures.
	slow uint64
	kind Kind
}

// specialised holds the pointers and other words of the five types that follow typeFunction and typeThunk.
var specialised = [...][2]uint32{{1, 0}, {0, 1}, {2, 0}, {1, 1}, {0, 2}}

// headAt reads the table that ends at data[at], where the address is entry. Every field must fit, since code has
// small numbers too.
func (c *Code) headAt(data []byte, at int, entry uint64) (head, bool) {
	if at < tableSize || at > len(data) {
		return head{}, false
	}
	closureType, fields := u32(data[at-word:]), [2]uint32{u32(data[at-tableSize:]), u32(data[at-tableSize+4:])}
	if closureType < typeConstructor || closureType > typeSelector || fields[0] >= maxFields || fields[1] >= maxFields {
		return head{}, false
	}
	h, general := head{entry: entry, start: entry - tableSize, kind: Thunk}, uint32(typeThunk)
	switch {
	case closureType <= typeLastConstructor:
		h.start, h.kind = h.start-word, Constructor
		return h, tagsAndReturns(data[at:])
	case closureType <= typeStaticFunction:
		h.kind, general = Function, typeFunction
		if !h.readCall(data[:at-tableSize], 0) && !h.readCall(data[:at-tableSize], profilingSize) {
			return head{}, false
		}
	}
	if i := closureType - general - 1; i < uint32(len(specialised)) && fields != specialised[i] {
		return head{}, false
	}
	if closureType == typeStaticFunction || closureType == typeStaticThunk {
		if h.kind = TopLevel; fields[1] != 0 || closureType == typeStaticThunk && fields[0] != 0 {
			return head{}, false
		}
	}
	return h, c.isSRT(entry, data[at-4:])
}

// readCall reads the part of a function's table that ends skip bytes before the end of data.
func (h *head) readCall(data []byte, skip int) bool {
	at := len(data) - skip - word
	if at < 0 {
		return false
	}
	pattern, arity := u32(data[at:]), u32(data[at+4:])
	if pattern > lastCallPattern || arity == 0 || arity > maxArity {
		return false
	}
	h.start -= uint64(skip) + word
	if pattern <= lastGenericCall && at >= 2*word {
		h.start, h.slow = h.start-2*word, relative(h.entry, data[at-2*word:])
	}
	return true
}

func (c *Code) isSRT(entry uint64, offset []byte) bool {
	srt := relative(entry, offset)
	return srt == entry || srt%word == 0 && c.data.Holds(srt)
}

// frameAt reports whether the table of a stack frame starts data, which lies at address, and where its code starts.
func (c *Code) frameAt(data []byte, address uint64) (entry uint64, ok bool) {
	for _, size := range [...]int{tableSize, tableSize + profilingSize} {
		if len(data) < size {
			break
		}
		entry, t := address+uint64(size), u32(data[size-word:])
		if (t >= typeFirstFrame && t <= typeLastFrame || t >= typeFirstSTMFrame && t <= typeLastSTMFrame || t == typeAnnotationFrame) &&
			c.isSRT(entry, data[size-4:]) {
			return entry, true
		}
	}
	return 0, false
}

// tagsAndReturns recognises all that a constructor's code does.
func tagsAndReturns(code []byte) bool {
	return bytes.Contains(code[:min(len(code), word)], []byte(returnToFrame))
}
