package tally

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/stackweave/stackweave/userspace/stack"
)

// rarePlace is the first of the places.
const rarePlace = 0

var (
	rare = stack.NewMarker("rare")
	seed = maphash.MakeSeed()
)

// places numbers the distinct locations.
type places struct {
	detail  bool
	list    []*stack.Location
	ids     map[uint64]uint32
	scratch []byte
}

func newPlaces(detail bool) places {
	p := places{detail: detail}
	p.restart()
	return p
}

// restart forgets all places, and returns a function that takes one back and gives its new number.
func (p *places) restart() func(uint32) uint32 {
	old, moved := p.list, make([]uint32, len(p.list))
	p.list, p.ids = nil, map[uint64]uint32{}
	p.add(p.hash(rare), rare)
	return func(id uint32) uint32 {
		if id != rarePlace && moved[id] == rarePlace {
			moved[id] = p.add(p.hash(old[id]), old[id])
		}
		return moved[id]
	}
}

func (p *places) id(location *stack.Location) uint32 {
	hash := p.hash(location)
	if id, known := p.ids[hash]; known {
		return id
	}
	return p.add(hash, p.reduce(location))
}

func (p *places) add(hash uint64, location *stack.Location) uint32 {
	id := uint32(len(p.list))
	p.ids[hash], p.list = id, append(p.list, location)
	return id
}

// hash stands in for a location's identity, which would double the memory that its names take.
func (p *places) hash(l *stack.Location) uint64 {
	key := append(p.scratch[:0], byte(l.Kind))
	if l.Approximate {
		key = append(key, '~')
	}
	if l.Object != nil {
		key = append(append(key, l.Object.Path...), l.Object.BuildID...)
	}
	key = binary.LittleEndian.AppendUint64(key, p.address(l))
	for i := range l.Lines {
		key = append(append(key, l.Lines[i].Function...), 0)
	}
	p.scratch = key
	return maphash.Bytes(seed, key)
}

// address is what tells a location from others of the same names.
func (p *places) address(l *stack.Location) uint64 {
	switch {
	case p.detail:
		return l.Address
	case len(l.Lines) > 0 && l.Lines[len(l.Lines)-1].Function != "":
		return 0
	case l.FunctionEnd != 0:
		return l.FunctionStart
	}
	return l.Address
}

// reduce leaves out what the tally does not tell apart.
func (p *places) reduce(l *stack.Location) *stack.Location {
	if p.detail {
		return l
	}
	reduced := &stack.Location{
		Kind: l.Kind, Object: l.Object, Address: p.address(l), Approximate: l.Approximate, Lines: make([]stack.Line, len(l.Lines)),
	}
	for i, line := range l.Lines {
		reduced.Lines[i] = stack.Line{Function: line.Function, Package: line.Package, File: line.File, StartLine: line.StartLine}
	}
	return reduced
}
