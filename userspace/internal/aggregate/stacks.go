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

// path is a stack as the numbers of its locations, outermost first. Each is a uvarint, of two bytes as a rule, and none
// begins another. So sorting paths as strings puts those with the same callers together.
type path string

func appendLocation(p []byte, number uint32) []byte { return binary.AppendUvarint(p, uint64(number)) }

func (p path) depth() (depth int) {
	for i := range len(p) {
		depth += int(^p[i] >> 7)
	}
	return depth
}

// cut returns the first location of a path that is not empty, and the path of the others.
func (p path) cut() (number uint32, rest path) {
	for i := 0; ; i++ {
		if number |= uint32(p[i]&0x7f) << (7 * i); p[i] < 0x80 {
			return number, p[i+1:]
		}
	}
}

func (p path) locations(yield func(number uint32) bool) {
	for more := true; more && p != ""; {
		var number uint32
		number, p = p.cut()
		more = yield(number)
	}
}

// stack returns the locations, leaf first, in a slice that is reused.
func (p path) stack(list, reuse []*stack.Location) []*stack.Location {
	frames := reuse[:0]
	for number := range p.locations {
		frames = append(frames, list[number])
	}
	slices.Reverse(frames)
	return frames
}

// lent views bytes as a path, for as long as they do not change.
func lent(p []byte) path { return path(unsafe.String(unsafe.SliceData(p), len(p))) }

// stacks numbers the distinct stacks. All owners share them.
type stacks struct {
	numbering[path]
	// bytes is the sum of their lengths.
	bytes int
}

func (s *stacks) intern(p []byte) uint32 {
	number, known := s.find(lent(p))
	if !known {
		number, _ = s.number(path(p))
		s.bytes += len(p)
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
	// starts has the place in path of each of its locations.
	starts []int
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
	if f.previous = frames; shared < len(f.starts) {
		f.path, f.starts = f.path[:f.starts[shared]], f.starts[:shared]
	}
	for _, location := range slices.Backward(frames[:len(frames)-shared]) {
		f.starts = append(f.starts, len(f.path))
		f.path = appendLocation(f.path, f.number(location))
	}
	return f.table.stacks.intern(f.path)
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
