package hscode

import (
	"iter"
	"slices"
)

const (
	pageSize = 16 << 10
	// maxProcedure is above the largest that generated parsers have.
	maxProcedure, maxSlowEntry = 1 << 20, 16 << 10
	// maxBinding bounds the search for the code that allocates a closure, and maxTies that for a binding's users.
	maxBinding, maxTies = 4 << 20, 256 << 10
	// maxPassed is how many top-level bindings may lie between a closure and its owner.
	maxPassed = 16
	// maxKept bounds the entries of all that a Code remembers.
	maxKept = 1 << 18
	// An answer may take workPerAnswer steps beyond what earlier ones have left, and no more than maxWork.
	// A step is about a byte of code or a procedure passed.
	workPerAnswer, maxWork = 16 << 10, 64 << 20
)

// Procedure is a piece of code with one way in, and the points at which its calls return.
type Procedure struct {
	// Entry is the address that a symbol would have. A function's slow entry lies before it.
	Entry, End uint64
	Kind       Kind
}

// Layout is where things lie in a file.
type Layout struct {
	// Data spans all that is writable, where static closures lie.
	Text, Data Range
	// Fixed is set if the file is loaded at the addresses that it states.
	Fixed bool
}

// Code answers questions about the text of one file.
type Code struct {
	image      Image
	text, data Range
	fixed      bool
	work       int

	kept       int
	heads      map[uint64][]head      // by page
	procedures map[uint64][]Procedure // from each head up to the next
	references map[uint64][]uint64    // by head
	owners     map[uint64]head
}

// New reads nothing yet.
func New(image Image, layout Layout) *Code {
	c := &Code{image: image, text: layout.Text, data: layout.Data, fixed: layout.Fixed, work: maxWork}
	c.forget()
	return c
}

func (c *Code) forget() {
	c.kept, c.heads, c.procedures = 0, map[uint64][]head{}, map[uint64][]Procedure{}
	c.references, c.owners = map[uint64][]uint64{}, map[uint64]head{}
}

// Memory estimates the bytes that the Code holds.
func (c *Code) Memory() int { return 32 * c.kept }

func (c *Code) beginAnswer() {
	// What was found as the work ran out may be incomplete.
	if c.kept > maxKept || c.work <= 0 {
		c.forget()
	}
	c.work = min(c.work+workPerAnswer, maxWork)
}

// At returns the procedure that holds an address. C, and data in the text, have none.
func (c *Code) At(address uint64) (Procedure, bool) {
	c.beginAnswer()
	before, found := c.headBefore(address)
	if function, ok := c.enteredAt(address, before.entry); ok {
		before, address = function, function.entry
	} else if !found || c.work <= 0 {
		return Procedure{}, false
	}
	procedures, known := c.procedures[before.entry]
	if !known {
		code := c.codeOf(before)
		procedures = c.split(code, before)
		c.procedures[before.entry], c.kept, c.work = procedures, c.kept+1+len(procedures), c.work-decodingWork*len(code)
	}
	at := slices.IndexFunc(procedures, func(p Procedure) bool { return address >= p.Entry && address < p.End })
	if at < 0 {
		return Procedure{}, false
	}
	return procedures[at], true
}

// enteredAt returns the function whose slow entry holds an address. No head lies between floor and the address.
func (c *Code) enteredAt(address, floor uint64) (function head, ok bool) {
	if !c.text.Holds(address) {
		return head{}, false
	}
	for h := range c.headsAfter(address, maxTies) {
		if h.slow > floor && h.slow <= address && address-h.slow < maxSlowEntry {
			function, floor, ok = h, h.slow, true
		}
		if h.kind == TopLevel {
			break
		}
	}
	return function, ok
}

// Owner returns the entry of the top-level binding in which a local function or a thunk is written. No other binding
// can name its code, and GHC emits it before the code that allocates it.
func (c *Code) Owner(local Procedure) (entry uint64, ok bool) {
	c.beginAnswer()
	owner, known := c.owners[local.Entry]
	if !known {
		chain, passed := []uint64{local.Entry}, 0
		for h := range c.headsAfter(local.Entry, maxBinding) {
			if _, refers := slices.BinarySearch(c.referencesOf(h), chain[len(chain)-1]); refers {
				if owner, known = c.owners[h.entry]; h.kind == TopLevel {
					owner, known = h, true
				}
				chain = append(chain, h.entry)
			} else if h.kind == TopLevel {
				passed++
			}
			if known || passed > maxPassed {
				break
			}
		}
		for _, link := range chain {
			c.owners[link] = owner
		}
		c.kept += len(chain)
	}
	return owner.entry, owner.kind == TopLevel
}

// TiedTo reports whether the procedure at entry is of the same module as the code at the end of gap. No code in gap may
// have a global symbol: then only its own module can refer to it, and a module's code lies together.
func (c *Code) TiedTo(entry uint64, gap Range) bool {
	c.beginAnswer()
	tied := Range{gap.Start, entry + 1}
	for h := range c.headsAfter(entry, gap.End-entry+maxTies) {
		references := c.referencesOf(h)
		c.work -= len(references)
		if slices.ContainsFunc(references, func(target uint64) bool {
			if c.data.Holds(target) {
				c.work -= readingWork
				target = pointerAt(c.image, target&^(word-1)) // a static closure, whose address may be tagged
			}
			return tied.Holds(target) && c.isHead(target)
		}) {
			if tied.End = h.entry + 1; h.entry >= gap.End {
				return true
			}
		}
	}
	return false
}

// FirstFrom returns the entry of the procedure whose info table starts at a label, as -fexpose-internal-symbols puts them.
func (c *Code) FirstFrom(label uint64) (entry uint64, ok bool) {
	for h := range c.headsAfter(label, maxTableSize+word) {
		return h.entry, true
	}
	return 0, false
}

func (c *Code) referencesOf(h head) []uint64 {
	references, known := c.references[h.entry]
	if !known {
		code := c.codeOf(h)
		references = c.findReferences(code, h.entry)
		c.references[h.entry], c.kept, c.work = references, c.kept+1+len(references)/4, c.work-readingWork-len(code)
	}
	return references
}

// codeOf returns the bytes from a head up to the next.
// It returns none if the work ran out before the next was found, so that no code is taken for another's.
func (c *Code) codeOf(h head) []byte {
	for next := range c.headsAfter(h.entry, maxProcedure) {
		return c.image.Bytes(h.entry, max(next.start, h.entry)-h.entry)
	}
	if c.work <= 0 {
		return nil
	}
	return c.image.Bytes(h.entry, min(maxProcedure, c.text.End-h.entry))
}

func (c *Code) headsAfter(address, reach uint64) iter.Seq[head] {
	return func(yield func(head) bool) {
		for page := address &^ (pageSize - 1); page < c.text.End && page <= address+reach && c.work > 0; page += pageSize {
			heads := c.headsIn(page)
			for _, h := range heads[firstAbove(heads, address):] {
				if c.work--; h.entry-address > reach || c.work <= 0 || !yield(h) {
					return
				}
			}
		}
	}
}

func (c *Code) headBefore(address uint64) (head, bool) {
	if !c.text.Holds(address) {
		return head{}, false
	}
	for page := address &^ (pageSize - 1); page+pageSize > c.text.Start && address-page < maxProcedure && c.work > 0; page -= pageSize {
		heads := c.headsIn(page)
		if i := firstAbove(heads, address); i > 0 {
			return heads[i-1], true
		}
	}
	return head{}, false
}

func (c *Code) isHead(address uint64) bool {
	heads := c.headsIn(address &^ (pageSize - 1))
	i := firstAbove(heads, address)
	return i > 0 && heads[i-1].entry == address
}

func firstAbove(heads []head, address uint64) int {
	i, _ := slices.BinarySearchFunc(heads, address, func(h head, address uint64) int {
		if h.entry > address {
			return 1
		}
		return -1
	})
	return i
}

// headsIn returns the heads whose entries are in a page.
func (c *Code) headsIn(page uint64) []head {
	heads, known := c.heads[page]
	if known {
		return heads
	}
	start := max(page-min(page, maxTableSize), (c.text.Start+word-1)&^(word-1))
	if end := min(page+pageSize+tableSize+word, c.text.End); start < end {
		data := c.image.Bytes(start, end-start)
		for at := tableSize; at < len(data); at += word {
			if u32(data[at-word:])-typeConstructor >= typeSelector {
				continue
			}
			h, ok := c.headAt(data, at, start+uint64(at))
			if !ok {
				continue
			}
			// The earlier words of a table can pass for the end of one.
			for len(heads) > 0 && h.entry-heads[len(heads)-1].entry <= tableSize {
				heads = heads[:len(heads)-1]
			}
			if h.entry >= page && h.entry < page+pageSize {
				heads = append(heads, h)
			}
		}
	}
	c.heads[page], c.kept, c.work = heads, c.kept+1+len(heads), c.work-pageSize/word
	return heads
}
