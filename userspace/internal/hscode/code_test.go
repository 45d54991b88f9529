package hscode

import (
	"bytes"
	"testing"
)

var (
	staticFunction = []uint32{5, 1, 0, 0, typeStaticFunction, 0}
	thunk          = []uint32{1, 0, typeThunk + 1, 0}
	frame          = []uint32{0, 0, 30, 0}
	returns        = []byte(returnToFrame)
)

// procedure appends a table and code, and returns the entry.
func (m *memory) procedure(table []uint32, code ...any) uint64 {
	m.add(table)
	return m.add(code...)
}

// load is "mov $address, %eax".
func load(address uint64) any {
	return struct {
		Op      uint8
		Address uint32
	}{0xb8, uint32(address)}
}

func codeIn(m memory) *Code {
	return New(m, Layout{Text: Range{0, uint64(len(m))}, Data: Range{1 << 30, 1 << 31}, Fixed: true})
}

func TestProcedureEndsWhereItsCodeDoes(t *testing.T) {
	m := make(memory, pageSize-32) // its table lies across two pages
	entry := m.procedure(staticFunction, load(pageSize+16), returns)
	point := m.procedure(frame, returns)
	end := uint64(len(m))
	routine := m.procedure(frame, load(1), returns)
	inC := m.add([]byte{0x55, 0xc3})
	code := codeIn(m)
	for _, address := range []uint64{entry, point, end - 1} {
		if got, _ := code.At(address); got != (Procedure{entry, end, TopLevel}) {
			t.Errorf("%#x is in %+v", address, got)
		}
	}
	if got, ok := code.At(routine + 5); !ok || got.Entry != routine || got.Kind != Bare {
		t.Errorf("the frame that nothing refers to is in %+v", got)
	}
	for _, address := range []uint64{0, inC, inC + 1, inC + 2} {
		if got, ok := code.At(address); ok {
			t.Errorf("%#x is in %+v", address, got)
		}
	}
}

// With as many pointers as a thunk's type number, a function's layout word looks like the end of another table.
func TestLayoutIsNoTable(t *testing.T) {
	m := make(memory, word)
	entry := m.procedure([]uint32{5, 1, typeThunk, 0, typeFunction, 0}, returns)
	if got, _ := codeIn(m).At(entry); got.Entry != entry || got.Kind != Function {
		t.Errorf("got %+v", got)
	}
}

func TestOwnerIsWhoAllocates(t *testing.T) {
	m := make(memory, 0x1000)
	orphan := m.procedure(thunk, returns)
	inner := m.procedure(thunk, returns)
	outer := m.procedure(thunk, load(inner), returns)
	m.procedure(staticFunction, returns)
	owner := m.procedure(staticFunction, load(outer), returns)
	code := codeIn(m)
	for local, want := range map[uint64]uint64{orphan: 0, inner: owner, outer: owner} {
		if got, ok := code.Owner(Procedure{Entry: local}); got != want || ok != (want != 0) {
			t.Errorf("%#x belongs to %#x, want %#x", local, got, want)
		}
	}
}

// counted counts the bytes that are read from an image.
type counted struct {
	memory
	read int
}

func (c *counted) Bytes(address, size uint64) []byte {
	data := c.memory.Bytes(address, size)
	c.read += len(data) + 1
	return data
}

func TestOneAnswerReadsLittle(t *testing.T) {
	var one memory
	one.procedure(thunk, returns)
	one.procedure(staticFunction, returns)
	one.add()
	image := &counted{memory: bytes.Repeat(one, 1<<18)}
	code := New(image, Layout{Text: Range{0, uint64(len(image.memory))}})
	p, ok := code.At(uint64(len(one))<<17 + tableSize)
	if _, owned := code.Owner(p); !ok || owned || image.read > 4*pageSize {
		t.Errorf("%+v took %d bytes", p, image.read)
	}
}

func FuzzCode(f *testing.F) {
	m := make(memory, word)
	inner := m.procedure(thunk, returns)
	m.procedure([]uint32{0xffffffd0, 0, 7, 0, 0, 7, 0, 0, typeStaticFunction, 0}, load(inner), []byte("\xff\x24\xc5\x00\x00\x00\x00\x66\x2e\x0f\x1f\x00"))
	m.procedure(frame, returns)
	f.Add([]byte(m))
	f.Fuzz(func(t *testing.T, data []byte) {
		code := codeIn(data)
		for address := uint64(0); address < uint64(min(len(data), 512)); address += 3 {
			p, ok := code.At(address)
			if !ok {
				continue
			}
			if owner, owned := code.Owner(p); address >= p.End || p.End > uint64(len(data)) || owned && owner < p.Entry {
				t.Fatalf("%#x is in %+v, of %#x", address, p, owner)
			}
			code.TiedTo(p.Entry, Range{0, p.End})
		}
	})
}
