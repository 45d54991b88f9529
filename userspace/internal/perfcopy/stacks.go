package perfcopy

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// place is a frame before it has a name: an offset in a file, an address in a process's JIT code, or else an address
// in the kernel.
type place struct {
	file    *object.File
	jit     *jit
	address uint64
}

// stackKey is what makes two samples the same.
type stackKey struct {
	thread
	processName, threadName string
	// places holds a uvarint for each frame, leaf first.
	places     string
	incomplete stack.Reason
}

// stacks walks samples and counts them.
type stacks struct {
	places map[place]int
	values map[stackKey][]int64

	cache  unwind.Cache
	shapes map[place]shape
	frames []stack.Frame
	buffer []byte
}

func (s *stacks) appendPlace(p place) {
	index, known := s.places[p]
	if !known {
		index = len(s.places)
		s.places[p] = index
	}
	s.buffer = binary.AppendUvarint(s.buffer, uint64(index))
}

// walk returns a sample's frames, and why they end early if they do.
func (s *stacks) walk(taken copied) (places string, incomplete stack.Reason) {
	s.buffer = s.buffer[:0]
	for i, address := range taken.kernel {
		s.appendPlace(place{address: address - uint64(min(i, 1))})
	}
	switch {
	case taken.abi == unix.PERF_SAMPLE_REGS_ABI_32:
		return string(s.buffer), stack.Process32Bit
	case taken.abi == unix.PERF_SAMPLE_REGS_ABI_NONE, len(taken.kernel) > 0 && len(taken.stack) == 0 && taken.isBetweenPrograms():
		return string(s.buffer), ""
	}
	backtrace := unwind.Walk(taken.registers, taken, unwind.Options{Cache: &s.cache, Frames: s.frames})
	s.frames = backtrace.Frames
	for i := range backtrace.Frames {
		s.appendPlace(taken.placeOf(backtrace.Frames[i].Site()))
	}
	if backtrace.Incomplete == stack.StackCopyEnded && s.followChain(taken, backtrace.Frames) {
		backtrace.Incomplete = ""
	}
	return string(s.buffer), backtrace.Incomplete
}

// copied is the address space that a sample shows: the top of its stack, and the code in its process's files.
type copied struct {
	*sample
	process *process
	all     *processes
}

func (c copied) placeOf(address uint64) place { return c.all.placeOf(c.pid, c.process, address) }

// isBetweenPrograms reports whether the registers are those of a program that exec or exit has done away with.
func (c copied) isBetweenPrograms() bool {
	pc, _ := c.registers.Get(stack.RIP)
	return c.process.mappingAt(pc) == nil
}

func (c copied) Read(address uint64, into []byte) error {
	sp, _ := c.registers.Get(stack.RSP)
	if at := address - sp; at < uint64(len(c.stack)) && copy(into, c.stack[at:]) == len(into) {
		return nil
	}
	if m := c.process.mappingAt(address); m != nil && m.file != nil {
		_, err := m.file.ELF.Reader.ReadAt(into, int64(address-m.start+m.offset))
		return err
	}
	return unwind.ErrNotCopied
}

func (c copied) Code(address uint64) (unwind.Mapping, bool) {
	m := c.process.mappingAt(address)
	if m == nil {
		return unwind.Mapping{}, false
	}
	c.all.findUnpacked(c.pid, c.process, m)
	code := unwind.Mapping{Start: m.start, End: m.end, Offset: m.offset, Unreadable: m.unreadable}
	if m.file != nil {
		tables, err := m.file.Tables()
		code.Tables, code.Unreadable = tables, err != nil
	}
	return code, true
}
