package inspect

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/internal/fold"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/internal/variables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Reading DWARF takes too long for a pause. So the pause copies whatever a variable may turn out to need: the frames,
// the static data of their files, what the words in those point to, and what that points to in turn.
const (
	pointerLevels = 2
	// objectSize is how much is copied at a pointer, and scannedSize how much of that is searched for more.
	objectSize, scannedSize = 4096, 512
	// maxStaticSize is for each mapping of static data, and maxFrameSize for each frame.
	maxStaticSize = 4 << 20
	maxFrameSize  = 16 << 20
	// maxPointedPages bounds the pages that are copied because something points to them.
	maxPointedPages = 16 << 10
)

// copier finds and copies the memory that variables can reach.
type copier struct {
	*space
	seen map[uint64]bool
	// next holds the pointers that have yet to be followed.
	next []uint64
}

// copyVariables reads what describeVariables will want, while the process stands still.
func (s *space) copyVariables() {
	c := copier{space: s, seen: map[uint64]bool{}}
	for i := range s.process.Threads {
		c.copyFrames(s.process.Threads[i].Frames)
	}
	if s.options.Locals {
		c.copyStatics()
	}
	limit := len(s.pages) + maxPointedPages
	for level := range pointerLevels {
		pointers := c.next
		c.next = nil
		for _, pointer := range pointers {
			if len(s.pages) >= limit {
				return
			}
			_, _ = s.page(pointer &^ (pageSize - 1))
			_, _ = s.page((pointer + objectSize - 1) &^ (pageSize - 1))
			if level+1 < pointerLevels {
				c.scan(pointer, scannedSize)
			}
		}
	}
}

func (c *copier) copyFrames(frames []stack.Frame) {
	// stackArguments is how far above its CFA the last frame's arguments may lie.
	const stackArguments = 512
	for i := range frames {
		frame := &frames[i]
		if frame.Haskell != nil {
			continue
		}
		for register := range stack.RIP {
			if value, known := frame.Registers.Get(register); known && register != stack.RSP {
				c.consider(value)
			}
		}
		start, end := frame.SP, frame.CFA
		if frame.Exact {
			start -= redZone
		}
		// A frame that ends on another stack says nothing of its size.
		if m := proc.Find(c.mappings, frame.SP); end <= start || i == len(frames)-1 || frame.Signal || m != nil && end > m.End {
			end = frame.SP + stackArguments
		}
		c.scan(start, min(end-start, maxFrameSize))
		if i == 0 && c.options.Locals {
			c.scan(frame.Registers.FSBase-scannedSize, scannedSize) // the program's thread-local variables
		}
	}
}

// copyStatics copies the data of the files that have code on a stack, and the zero-filled mapping after it.
func (c *copier) copyStatics() {
	onStack := map[fileKey]bool{}
	for _, thread := range c.process.Threads {
		for i := range thread.Frames {
			if m := proc.Find(c.mappings, thread.Frames[i].Site()); m != nil && m.IsFile() {
				onStack[keyOf(m)] = true
			}
		}
	}
	for i := range c.mappings {
		m, before := &c.mappings[i], &c.mappings[max(i-1, 0)]
		if m.Writable && (onStack[keyOf(m)] || !m.IsFile() && before.End == m.Start && onStack[keyOf(before)]) {
			c.scan(m.Start, min(m.End-m.Start, maxStaticSize))
		}
	}
}

// scan copies a range, and notes the pointers in it.
func (c *copier) scan(start, size uint64) {
	end := start + size
	for at := start &^ (wordSize - 1); at < end; {
		next := min(at|(pageSize-1), end-1) + 1
		if page, err := c.page(at &^ (pageSize - 1)); err == nil {
			for ; at < next; at += wordSize {
				c.consider(binary.LittleEndian.Uint64(page[at%pageSize:]))
			}
		}
		at = next
	}
}

// consider notes a word that points to memory which can change.
func (c *copier) consider(word uint64) {
	if word < pageSize || c.seen[word] {
		return
	}
	if m := proc.Find(c.mappings, word); m != nil && m.Writable {
		c.seen[word] = true
		c.next = append(c.next, word)
	}
}

func (s *space) describeVariables() {
	reader := variables.Reader{Process: s, Arguments: s.options.Arguments, Locals: s.options.Locals}
	for i := range s.process.Threads {
		if s.options.SkipRepeats {
			reader.Skip = fold.Hidden(fold.Frames(s.process.Threads[i].Frames, haskell.IsLink))
		}
		if !reader.Fill(s.process.Threads[i].Frames, s.captured[i].Vectors) {
			s.note("there are too many variables, so those of the last frames are left out")
		}
	}
}

// ModuleAt implements variables.Process.
func (s *space) ModuleAt(address uint64) (*variables.Module, uint64) {
	f, offset := s.fileAt(address)
	if f == nil {
		return nil, 0
	}
	f.readModule.Do(func() {
		var debug *elffile.File
		if section := f.Symbols.DebugFile(); section != nil {
			debug, _ = elffile.Open(section, section.Size())
		}
		// The reader can be kept, since nothing but this Inspector uses the file.
		f.Symbols.DebugInfo(func(reader *debuginfo.Reader, bias uint64) {
			if reader != nil {
				f.module, f.moduleBias = variables.NewModule(reader, f.ELF, debug), bias
			}
		})
	})
	stated, loaded := f.ELF.AddressOf(offset)
	if !loaded {
		return nil, 0
	}
	return f.module, address - stated + f.moduleBias
}

// FunctionAt implements variables.Process.
func (s *space) FunctionAt(address uint64) string {
	if _, isCode := s.Code(address); !isCode {
		return ""
	}
	l := s.locationAt(address)
	if len(l.Lines) == 0 || l.FunctionStart != l.Address {
		return ""
	}
	return l.Name(l.Depth() - 1)
}
