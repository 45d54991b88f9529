package aggregate

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

const frameBytes = 4

// path is a stack as the numbers of its locations: outermost first and big-endian, so that sorting paths as strings
// puts those with the same callers together.
type path string

func (p path) depth() int { return len(p) / frameBytes }

func (p path) location(i int) uint32 {
	p = p[i*frameBytes : (i+1)*frameBytes]
	return uint32(p[0])<<24 | uint32(p[1])<<16 | uint32(p[2])<<8 | uint32(p[3])
}

// lent views bytes as a path, for as long as they do not change.
func lent(p []byte) path { return path(unsafe.String(unsafe.SliceData(p), len(p))) }

// stacks numbers the distinct stacks. All owners share them.
type stacks struct {
	numbering[path]
	// frames is the sum of their depths.
	frames int
}

func (s *stacks) intern(p []byte) uint32 {
	number, known := s.find(lent(p))
	if !known {
		number, _ = s.number(path(p))
		s.frames += len(p) / frameBytes
	}
	return number
}

// stackFinder interns the stacks of one profile, whose locations it keeps alive. It holds numbers of locations, so it
// is void once the table has coarsened.
type stackFinder struct {
	table   *Table
	numbers stacktable.Memo[uint32]
	// previous is the stack before, and path its path. The callers that the next one shares need no looking up.
	previous []*stack.Location
	path     []byte
}

func (f *stackFinder) number(location *stack.Location) uint32 {
	number, isNew := f.numbers.At(location)
	if isNew {
		*number = f.table.locations.intern(location)
	}
	return *number
}

func (f *stackFinder) find(frames []*stack.Location) uint32 {
	shared := 0
	for shared < min(len(frames), len(f.previous)) && frames[len(frames)-1-shared] == f.previous[len(f.previous)-1-shared] {
		shared++
	}
	f.previous, f.path = frames, f.path[:shared*frameBytes]
	for _, location := range slices.Backward(frames[:len(frames)-shared]) {
		f.path = binary.BigEndian.AppendUint32(f.path, f.number(location))
	}
	return f.table.stacks.intern(f.path)
}

// stack turns a path back into locations, in a slice that is reused.
func (t *Table) stack(p path, reuse []*stack.Location) []*stack.Location {
	frames := reuse[:0]
	for i := p.depth() - 1; i >= 0; i-- {
		frames = append(frames, t.locations.list[p.location(i)])
	}
	return frames
}

// sortedRows returns the rows' numbers by owner, and then by path.
func (t *Table) sortedRows() []uint32 {
	order := t.rows.all()
	slices.SortFunc(order, func(i, j uint32) int {
		a, b := t.rows.keys[i], t.rows.keys[j]
		if a.owner != b.owner {
			return cmp.Compare(a.owner, b.owner)
		}
		return strings.Compare(string(t.stacks.keys[a.stack]), string(t.stacks.keys[b.stack]))
	})
	return order
}
