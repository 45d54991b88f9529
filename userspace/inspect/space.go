package inspect

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/capture"
	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/returnprobe"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

const (
	// maxParkedFrames bounds the frames that are kept of all the Haskell threads, or goroutines, that no OS thread runs.
	maxParkedFrames = 1 << 22
	// A stack of up to ordinaryDepth frames is walked into scratch storage and copied out. A deeper one is not copied.
	ordinaryDepth = 4096
)

// space is the address space of one process, live or dead, while it is inspected.
type space struct {
	*Inspector
	memory
	process *Process
	// captured has an entry for each of the process's threads.
	captured []capture.Thread
	// open opens the file of a mapping, and opened keeps its answers.
	open   func(*proc.Mapping) *file
	opened map[fileKey]*file
	// openBytes opens a mapping's file, whatever it holds.
	openBytes func(*proc.Mapping) (*os.File, error)
	// unpackedBytes is the size of the files that have been read out of its memory.
	unpackedBytes uint64
	names         *naming.Process
	scripts       scripts
	// haskell is nil unless the process runs GHC's runtime.
	haskell *haskellCopy
	golang  goCopy
}

func (in *Inspector) newSpace(process *Process, source io.ReaderAt, open func(*proc.Mapping) *file) *space {
	return &space{
		Inspector: in, process: process, open: open, opened: map[fileKey]*file{}, names: in.cache.NewProcess(process.PID),
		memory: memory{source: source, pages: map[uint64]*[pageSize]byte{}},
	}
}

func (s *space) note(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); !slices.Contains(s.process.Notes, sentence) {
		s.process.Notes = append(s.process.Notes, sentence)
	}
}

// fileOf returns the file behind a mapping, or nil if it has none.
func (s *space) fileOf(m *proc.Mapping) *file {
	if m == nil || !m.IsFile() && !m.IsVDSO() {
		return nil
	}
	f := s.opened[keyOf(m)]
	if f == nil {
		f = s.open(m)
		s.opened[keyOf(m)] = f
	}
	return f
}

// setMappings gives code that a program has moved to anonymous memory, as some do to get huge pages, its file back.
func (s *space) setMappings(mappings []proc.Mapping) {
	s.mappings = mappings
	for i := range mappings {
		m := &mappings[i]
		for _, j := range [...]int{i - 1, i + 1} {
			if !m.Executable || m.IsFile() || m.IsVDSO() || j < 0 || j == len(mappings) {
				continue
			}
			neighbour := &mappings[j]
			if neighbour.End != m.Start && neighbour.Start != m.End {
				continue
			}
			if f := s.fileOf(neighbour); f != nil && f.err == nil {
				if offset, ok := f.Remapped(m, neighbour, s.source); ok {
					m.Path, m.Device, m.Inode, m.Offset = neighbour.Path, neighbour.Device, neighbour.Inode, offset
				}
			}
		}
	}
	s.findEmbedded()
}

// Code implements unwind.AddressSpace.
func (s *space) Code(address uint64) (unwind.Mapping, bool) {
	m := proc.Find(s.mappings, address)
	if m == nil || !m.Executable {
		return unwind.Mapping{}, false
	}
	code := unwind.Mapping{Start: m.Start, End: m.End, Offset: m.Offset}
	if f := s.fileOf(m); f != nil {
		code.Tables, code.Unreadable = f.tables, f.err != nil && !f.isJIT()
	}
	return code, true
}

// read does all that needs the process to stand still.
func (s *space) read(threads []capture.Thread) {
	s.captured = threads
	s.process.Threads = make([]Thread, len(threads))
	s.findInstances()
	var scratch []stack.Frame
	var probes returnprobe.Reader
	defer probes.Close()
	for i, t := range threads {
		backtrace := stack.Backtrace{Incomplete: stack.Process32Bit}
		if !t.Is32Bit {
			backtrace = s.walk(t.Registers, &scratch)
			if backtrace.Incomplete == stack.ReturnProbe && s.restoreReturns(t.ID, &probes) {
				backtrace = s.walk(t.Registers, &scratch)
			}
		}
		if t.Unstopped {
			s.note("thread %d did not stop, so few of its registers are known", t.ID)
			backtrace = s.walkUnstopped(t.Registers, backtrace, s, unwind.Options{Cache: &s.rows})
		}
		if t.InExec && backtrace.Incomplete != "" {
			backtrace = stack.Backtrace{Incomplete: InExec}
		}
		if backtrace.Incomplete == stack.StackCopyEnded { // only a sample has a copy that can end
			backtrace.Incomplete = stack.StackUnreadable
		}
		s.process.Threads[i] = Thread{ID: t.ID, Name: t.Name, State: stateNames[t.State], Backtrace: backtrace}
	}
	s.readChains()
	s.readHaskell()
	s.readGo()
}

// walk returns a backtrace whose frames take no more room than they need. Growing into the half million frames of a
// stack that has overflowed would leave four times their size behind, so their number is estimated from the first.
func (s *space) walk(registers stack.Registers, scratch *[]stack.Frame) stack.Backtrace {
	const maxEstimate = 1 << 22
	backtrace := unwind.Walk(registers, s, unwind.Options{Cache: &s.rows, Frames: *scratch, MaxFrames: ordinaryDepth})
	*scratch = backtrace.Frames
	if backtrace.Incomplete == "" || cap(backtrace.Frames) < ordinaryDepth {
		backtrace.Frames = slices.Clone(backtrace.Frames)
		return backtrace
	}
	estimate := uint64(ordinaryDepth)
	if len(backtrace.Frames) >= ordinaryDepth {
		middle, last := backtrace.Frames[ordinaryDepth/2].SP, backtrace.Frames[ordinaryDepth-1].SP
		if m := proc.Find(s.mappings, last); m != nil && middle < last && !haskell.InHeap(last) {
			estimate += min((m.End-last)*(ordinaryDepth/2)/(last-middle), maxEstimate)
		}
	}
	return unwind.Walk(registers, s, unwind.Options{Cache: &s.rows, Frames: make([]stack.Frame, 0, estimate+estimate/16)})
}

// allWalked reports whether each OS thread's stack is complete. If not, a green thread may be running unseen.
func (s *space) allWalked() bool {
	return !slices.ContainsFunc(s.process.Threads, func(t Thread) bool { return t.Incomplete != "" })
}

// describe does the rest, from the files and from the memory that has been read.
func (s *space) describe() *Process {
	s.walkHaskell()
	s.locate(s.process.backtraces())
	s.describeHaskell()
	if s.wantsVariables() {
		s.describeVariables()
	}
	s.describeGo()
	s.weaveScripts()
	return s.process
}

var stateNames = map[byte]string{
	'R': "running", 'S': "sleeping", 'D': "uninterruptible sleep", 'T': "stopped", 't': "stopped", 'I': "idle",
}
