package hotspot

import (
	"bytes"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxChunks and maxFrozenBytes bound what is read of one thread.
	maxChunks, maxFrozenBytes = 256, 4 << 20
	lowerHalf                 = 1<<32 - 1
	// firstMethod is at the root of every virtual thread.
	firstMethod = "jdk.internal.vm.Continuation.enter"
)

// frozenCopy is all that a look has read of the heap. Nothing in a thread counts its steps, so the copy is sound only if
// a second, made in one system call, is the same.
type frozenCopy struct {
	pieces      []runtimes.Piece
	data, again []byte
}

// take returns bytes that are valid until the next call.
func (c *frozenCopy) take(r *runtimes.Reader, address, size uint64) fields {
	start := len(c.data)
	c.pieces, c.data = append(c.pieces, runtimes.Piece{Address: address, Size: int(size)}), slices.Grow(c.data, int(size))[:start+int(size)]
	return r.Fill(address, c.data[start:])
}

func (c *frozenCopy) isSound(process runtimes.Running) bool {
	c.again = slices.Grow(c.again[:0], len(c.data))[:len(c.data)]
	return process.ReadTogether(c.pieces, c.again) == nil && bytes.Equal(c.data, c.again)
}

// Record implements runtimes.GreenThreads.
func (v *virtualThreads) Record(id uint64) (address uint64, size int) {
	if v.places[id].address == 0 {
		return v.collector, 1 // which can be read, so that those after it are fetched too
	}
	return v.places[id].address, int(v.shape.size)
}

// printOfState is the upper half of a print.
func printOfState(state uint32) uint64 { return (uint64(state) + 1) << 32 }

// Glance implements runtimes.Glancer. It cannot tell one wait from the next.
func (v *virtualThreads) Glance(id, known uint64) bool {
	r, at := v.reader(), v.places[id]
	return at.address != 0 && at.listing == v.listings && printOfState(r.Uint32(at.address+v.shape.state)) == known&^lowerHalf
}

// Look implements runtimes.GreenThreads.
func (v *virtualThreads) Look(id, known uint64) (sight runtimes.Sight) {
	at, r, c := v.places[id], v.reader(), &v.copy
	if at.address == 0 {
		return v.endIf(v.listings-at.listing >= maxMisses, id)
	}
	c.pieces, c.data = c.pieces[:0], c.data[:0]
	r.Word(at.address) // the rest then takes no system call
	isSame := r.Word(at.address+v.shape.id) == id
	state := c.take(r, at.address+v.shape.state, 4).uint32(0)
	sight = runtimes.Sight{State: runtimes.Unparked, Print: printOfState(state), Reason: v.shape.reasons[state]}
	isWhole := true
	if sight.Reason != "" && isSame {
		isWhole = v.readFrames(r, v.referenceAt(r, at.address+v.shape.continuation))
		var hash uint64
		for _, frame := range v.frozen.frames {
			hash = runtimes.MixFrame(hash, frame)
		}
		// The state ends the copy as it begins it, so that the thread is seen not to have been woken in between.
		c.pieces, c.data = append(c.pieces, c.pieces[0]), append(c.data, c.data[:4]...)
		sight.State, sight.Print = runtimes.Parked, sight.Print|hash&lowerHalf
	}
	isNew := sight.State == runtimes.Parked && sight.Print != known
	switch {
	case r.Err != nil || isNew && !c.isSound(v.process) || v.era() != v.listed:
		sight.State = runtimes.Unsure
	case !isSame || state == v.shape.terminated:
		return v.endIf(true, id)
	case sight.Print == known:
		sight.State = runtimes.Unchanged
	case isNew:
		v.describe(&sight, isWhole)
	}
	return sight
}

func (v *virtualThreads) endIf(hasEnded bool, id uint64) runtimes.Sight {
	if !hasEnded {
		return runtimes.Sight{}
	}
	delete(v.ids, v.places[id].address)
	delete(v.places, id)
	return runtimes.Sight{State: runtimes.Ended}
}

// readFrames walks a continuation's chunks, the newest first, and reports whether it has come to their end.
func (v *virtualThreads) readFrames(r *runtimes.Reader, object uint64) bool {
	s, c := v.shape, &v.copy
	v.frozen.frames = v.frozen.frames[:0]
	chunk := v.referenceIn(c.take(r, object+s.tail, v.referenceBytes))
	for range maxChunks {
		if chunk == 0 {
			return true
		}
		header := c.take(r, chunk, s.chunkBytes)
		parent, sp, bottom := v.referenceIn(header[s.parent:]), uint64(header.uint32(uint16(s.sp))), uint64(header.uint32(uint16(s.bottom)))
		if s.bottom == 0 {
			bottom = uint64(header.uint32(uint16(s.words)) - header.uint32(uint16(s.arguments)))
		}
		if sp < bottom {
			size := (bottom - sp + linkWords) * wordSize
			kept := min(size, maxFrozenBytes-min(uint64(len(c.data)), maxFrozenBytes))
			if !v.frozen.walk(words(c.take(r, chunk+s.chunkBytes+(sp-linkWords)*wordSize, kept))) || kept < size {
				return false
			}
		}
		chunk = parent
	}
	return false
}

func (v *virtualThreads) describe(sight *runtimes.Sight, isWhole bool) {
	v.frames = v.frames[:0]
	for _, frame := range v.frozen.frames[:min(len(v.frozen.frames), runtimes.MaxGreenFrames)] {
		if location := v.instance.Locate(frame); location != nil {
			// The count of lines tells a frame that has no name yet from the same one with names.
			v.frames = append(v.frames, stack.Frame{PC: runtimes.MixFrame(uint64(len(location.Lines)), frame), Location: location})
		}
	}
	sight.Frames = v.frames
	if len(v.frozen.frames) > runtimes.MaxGreenFrames {
		sight.Incomplete = stack.TooDeep
	} else if n := len(v.frames); !isWhole || n == 0 || v.frames[n-1].Location.Name(v.frames[n-1].Location.Depth()-1) != firstMethod {
		sight.Incomplete = stack.BadScriptStack
	}
}
