package stacktable

import (
	"math/rand/v2"
	"slices"
)

func compareRows(a, b Row) int { return slices.Compare(a.Frames, b.Frames) }

// frameAt sorts a row that has ended before those that go on.
func (r *Row) frameAt(depth int) int32 {
	if depth < len(r.Frames) {
		return r.Frames[depth]
	}
	return -1
}

// sortFrom sorts rows that share so many frames. Most share dozens, which comparing whole rows would pass again and again.
func sortFrom(rows []Row, depth int) {
	const few = 12
	for len(rows) > few {
		pivot := rows[rand.IntN(len(rows))].frameAt(depth) // so that no profile can make it slow
		less, more := 0, len(rows)
		for i := 0; i < more; {
			switch frame := rows[i].frameAt(depth); {
			case frame < pivot:
				rows[i], rows[less] = rows[less], rows[i]
				i, less = i+1, less+1
			case frame > pivot:
				more--
				rows[i], rows[more] = rows[more], rows[i]
			default:
				i++
			}
		}
		if len(rows) == more-less && pivot >= 0 {
			depth += sharedFrom(rows, depth)
			continue
		}
		sortFrom(rows[:less], depth)
		sortFrom(rows[more:], depth)
		if rows, depth = rows[less:more], depth+1; pivot < 0 {
			return
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return slices.Compare(a.Frames[depth:], b.Frames[depth:]) })
}

// sharedFrom counts the frames from a depth on that all rows have in common.
func sharedFrom(rows []Row, depth int) int {
	shared := rows[0].Frames[depth:]
	for _, row := range rows[1:] {
		n, frames := 0, row.Frames[depth:]
		for n < min(len(shared), len(frames)) && shared[n] == frames[n] {
			n++
		}
		shared = shared[:n]
	}
	return len(shared)
}
