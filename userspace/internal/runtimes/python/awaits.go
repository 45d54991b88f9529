package python

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// maxAwaits bounds a chain of coroutines.
const maxAwaits = 1 << 15

// ending is what a chain of coroutines leads to.
type ending uint8

const (
	// atFuture is also a bare yield, or a coroutine that has not begun.
	atFuture ending = iota
	atOpaque
	// atRunning is a coroutine that runs or has finished.
	atRunning
	atFault
)

// followAwaits sets t.awaits to the frames of a coroutine and of those that it awaits, as cr_await does: the root first.
func (t *tasks) followAwaits(r *runtimes.Reader, object uint64) ending {
	var cycle runtimes.CycleFinder
	t.awaits = t.awaits[:0]
	for steps := 0; object != 0; steps++ {
		class := t.typeOf(r, object)
		if r.Err != nil || steps >= maxAwaits || cycle.Meets(object) {
			return atFault
		}
		switch kind := t.roleOf(class); kind {
		case futureIterator:
			return atFuture
		case wrapper:
			object = t.firstField(r, object)
		case coroutine, generator:
			var isSuspended bool
			if object, isSuspended = t.readSuspended(r, object, kind); r.Err != nil {
				return atFault
			} else if !isSuspended {
				return atRunning
			}
		default:
			return atOpaque
		}
	}
	return atFuture
}

// readSuspended adds a coroutine's frame, and returns what that awaits, or zero.
func (t *tasks) readSuspended(r *runtimes.Reader, object uint64, kind role) (awaited uint64, isSuspended bool) {
	frame, holder := object+uint64(t.GeneratorFrame), object
	if t.Minor < 11 {
		if frame = r.Word(frame); frame == 0 {
			return 0, false
		}
		holder = frame
	}
	var hasBegun, awaits bool
	if t.Minor == 9 {
		isSuspended, hasBegun = r.Word(frame+uint64(t.FrameTop)) != 0, int32(r.Uint32(frame+uint64(t.FrameInstruction))) >= 0
	} else {
		state := uint16(r.Byte(holder + uint64(t.State)))
		awaits = t.Minor >= 13 && state == t.Awaiting
		hasBegun = awaits || state == t.Suspended
		isSuspended = hasBegun || state == t.Created
	}
	if !isSuspended {
		return 0, false
	}
	code := r.Word(frame+uint64(t.FrameCode)) &^ tagBits
	position := t.positionOf(r, frame, code)
	t.awaits = append(t.awaits, source.ScriptFrame{CodeID: source.CodeID{Address: code}, Position: position})
	if t.Minor < 13 {
		awaits = hasBegun && (kind == coroutine || t.yieldsFrom(r, code, position))
	}
	if awaits {
		awaited = t.awaitedBy(r, frame)
	}
	return awaited, true
}

// yieldsFrom tells by the next instruction. After a bare yield, the top of the stack may be the generator of a for loop.
func (t *tasks) yieldsFrom(r *runtimes.Reader, code uint64, position uint32) bool {
	const afterYieldFrom = 2 // the least such argument of RESUME
	next := 2 * uint64(position)
	if t.Minor < 11 {
		return uint16(r.Byte(r.Word(code+uint64(t.CodeBytecode))+uint64(t.BytesHeader)+next)) == t.YieldFrom
	}
	return r.Byte(code+uint64(t.CodeInstructions)+next+1) >= afterYieldFrom
}

// awaitedBy reads the top of a frame's stack.
func (t *tasks) awaitedBy(r *runtimes.Reader, frame uint64) uint64 {
	var end uint64
	switch top, values := frame+uint64(t.FrameTop), frame+uint64(t.FrameValues); t.Minor {
	case 9, 14:
		end = r.Word(top)
	case 10:
		end = r.Word(values) + wordBytes*uint64(r.Uint32(top))
	case 11, 12, 13:
		end = values + wordBytes*uint64(r.Uint32(top))
	default: // a slot for an index lies above it
		end = r.Word(top) - wordBytes
	}
	return r.Word(end-wordBytes) &^ tagBits
}
