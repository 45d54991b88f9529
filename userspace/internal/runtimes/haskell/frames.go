package haskell

import (
	"errors"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// scanWords bounds the search for the top frame. The longest seen in real programs is 58 words.
	scanWords = 128
	// trustedChain is how many frames must follow one another before the first is believed.
	trustedChain = 4

	smallSizeMask = 63
	bcoBitmap     = 40
)

var errTooDeep = errors.New("too many Haskell frames")

// reasonOf says what an error of a walk means for the stack.
func reasonOf(err error) stack.Reason {
	if errors.Is(err, errTooDeep) {
		return stack.TooDeep
	}
	return stack.BadHaskellStack
}

// layout is what an info table says about its frames. The zero value stands for an address that no frame returns to.
type layout struct {
	closure closureType
	words   uint64
}

// appendFrames appends the frames of a stack, down to its stop frame or until there are limit frames in all.
// After an error it has appended those that can be trusted.
func (w *Walker) appendFrames(frames []stack.Frame, top Position, limit int) ([]stack.Frame, error) {
	before := len(frames)
	for range scanWords {
		err := w.attempt(func() { frames = w.follow(frames[:before], top, limit) })
		if !top.midway || !errors.Is(err, errInconsistent) || len(frames)-before >= trustedChain {
			return frames, err
		}
		if top.sp += word; top.sp >= top.chunk.end {
			break
		}
	}
	return frames[:before], errInconsistent
}

func (w *Walker) follow(frames []stack.Frame, at Position, limit int) []stack.Frame {
	var seen map[uint64]bool
	for len(frames) < limit {
		w.require(at.chunk.holds(at.sp))
		info := w.word(at.sp)
		closure, words := w.frameSize(info, at)
		next, room := at.sp+words*word, (at.chunk.end-at.sp)/word
		// Exactly the last frame of a chunk is a stop or an underflow frame.
		last := closure == stopFrame || closure == underflowFrame
		if !w.require(closure != 0 && words > 0 && words <= room && last == (words == room)) {
			return frames
		}
		referent := w.referent(closure, at, next)
		frames = append(frames, stack.Frame{
			PC: info, SP: at.sp, CFA: next, PCFrom: stack.Origin{Address: at.sp}, Exact: true, Method: stack.BySTG,
			Haskell: &stack.HaskellFrame{Closure: closure.String(), Plumbing: closure.isPlumbing(), Referent: referent},
		})
		switch at.sp = next; closure {
		case stopFrame:
			return frames
		case underflowFrame:
			if seen == nil {
				seen = map[uint64]bool{}
			}
			w.require(!seen[referent])
			seen[referent] = true
			at.chunk = w.chunk(referent, at.header)
			at.sp = at.chunk.sp
		}
	}
	w.err = errTooDeep
	return frames
}

func (w *Walker) frameSize(info uint64, at Position) (closureType, uint64) {
	known, cached := w.layouts[info]
	if !cached && w.err == nil {
		if known = w.layoutOf(info); w.err == nil {
			w.layouts[info] = known
		}
	}
	// These two types state their size in the frame.
	switch known.closure {
	case retFun:
		known.words = 3 + uint64(uint32(w.word(at.sp+word)))
	case retBCO:
		known.words = 2 + uint64(uint32(w.word(w.word(at.sp+word)+at.header+bcoBitmap)))
	}
	return known.closure, known.words
}

func (w *Walker) layoutOf(info uint64) layout {
	var bitmap uint64
	var closure closureType
	if info%word != 0 || !w.memory.Executable(info) || w.attempt(func() {
		bitmap, closure = w.word(info-infoLayout), w.infoType(info)
		w.require(closure.isFrame())
	}) != nil {
		return layout{}
	}
	if closure == retBig {
		return layout{closure, 1 + w.word(info+uint64(int32(bitmap)))}
	}
	return layout{closure, 1 + bitmap&smallSizeMask}
}

func (w *Walker) referent(closure closureType, at Position, end uint64) uint64 {
	switch closure {
	case updateFrame, atomicallyFrame, annotationFrame:
		return w.word(at.sp + at.header + word)
	case catchFrame, catchRetryFrame, catchSTMFrame:
		return w.word(end - word)
	case underflowFrame, retBCO:
		return w.word(at.sp + word)
	case retFun:
		return w.word(at.sp + 2*word)
	}
	return 0
}
