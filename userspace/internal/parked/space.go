package parked

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// space is the address space of a running process, as runtimes and the walk see it.
type space struct {
	memory
	pid     int
	name    string
	files   *files
	options runtimes.Options
	// home is the mapping of the file that holds the runtime, whose number is runtime.
	home    proc.Mapping
	runtime int
	// vdso is an address that an exec changes, even of the same program.
	vdso uint64
	// opened has nil for a file that cannot be read. The others are held until the process's last waits have names.
	opened map[proc.Mapping]*file
	// searched has the mappings in which a runtime has been sought.
	searched []proc.Mapping

	rows   unwind.Cache
	frames []stack.Frame
}

// findScheduler returns nil if the process has no runtime with green threads, or none yet. One that is dormant or cannot
// be read gives way to another, as Python does to a library in Go. A later call searches only the new mappings.
func (s *space) findScheduler() (found runtimes.GreenThreads, failure error) {
	searched := s.searched
	s.name, _ = proc.Name(s.pid)
	s.code, _ = proc.ExecutableMaps(s.pid)
	s.searched = s.code
	for _, m := range s.code {
		if old := proc.Find(searched, m.Start); old != nil && *old == m || s.opened[m] != nil {
			continue
		}
		f := s.files.hold(s.pid, &m, true)
		if f == nil {
			continue
		}
		if s.opened[m] = f; f.failure != nil {
			failure = f.failure
			continue
		}
		tid, _ := proc.LiveThread(s.pid)
		bias, _ := f.Object().Bias(m.Start, m.Offset)
		s.source, s.home, s.runtime, s.vdso = proc.Memory(tid), m, f.runtime, s.findVDSO()
		if found = f.scheduler(s, bias); !s.isDormant(found) {
			break
		}
	}
	if found != nil {
		return found, nil
	}
	return nil, failure
}

// isDormant does not hold for a process that may not be read, so that the refusal is reported.
func (s *space) isDormant(threads runtimes.GreenThreads) bool {
	s.Forget()
	dormant, can := threads.(runtimes.Dormant)
	return can && dormant.IsDormant() && s.refusal == nil
}

func (s *space) findVDSO() uint64 {
	for i := range s.code {
		if s.code[i].IsVDSO() {
			return s.code[i].Start
		}
	}
	return 0
}

// refresh reads the mappings again, and reports whether the process still runs the same program under the same name.
func (s *space) refresh() bool {
	s.code, _ = proc.ExecutableMaps(s.pid)
	name, _ := proc.Name(s.pid)
	return name == s.name && s.findVDSO() == s.vdso &&
		slices.ContainsFunc(s.code, func(m proc.Mapping) bool { return m.Start == s.home.Start && m.Inode == s.home.Inode })
}

func (s *space) close() {
	for _, f := range s.opened {
		s.files.release(f)
	}
}

func (s *space) fileOf(m *proc.Mapping) *file {
	const maxMappings = 4096
	f, known := s.opened[*m]
	if !known && len(s.opened) < maxMappings {
		f = s.files.hold(s.pid, m, false)
		s.opened[*m] = f
	}
	return f
}

// Code implements unwind.AddressSpace.
func (s *space) Code(address uint64) (unwind.Mapping, bool) {
	m := proc.Find(s.code, address)
	if m == nil {
		return unwind.Mapping{}, false
	}
	code := unwind.Mapping{Start: m.Start, End: m.End, Offset: m.Offset}
	if f := s.fileOf(m); f != nil {
		code.Tables, _ = f.Object().Tables()
	}
	code.Unreadable = code.Tables == nil && m.IsFile()
	return code, true
}

// Walk implements runtimes.Running.
func (s *space) Walk(registers *stack.Registers) stack.Backtrace {
	backtrace := unwind.Walk(*registers, s, unwind.Options{Cache: &s.rows, Frames: s.frames, MaxFrames: runtimes.MaxGreenFrames, FromCall: true})
	s.frames = backtrace.Frames
	return backtrace
}

// Options implements runtimes.Running and runtimes.Encoder.
func (s *space) Options() runtimes.Options { return s.options }

// CodeFrame implements runtimes.Encoder.
func (s *space) CodeFrame(address uint64) source.Frame {
	if m := proc.Find(s.code, address); m != nil {
		if f := s.fileOf(m); f != nil {
			return source.FileFrame(f.ID(), uint32(address-m.Start+m.Offset))
		}
	}
	return source.AddressFrame(address)
}

// DataFrame implements runtimes.Encoder. What a runtime could read of its data has a location already.
func (s *space) DataFrame(address uint64) source.Frame { return source.AddressFrame(address) }

// encode turns addresses into frames, which can be named after the process has gone.
func (s *space) encode(sight *runtimes.Sight) *wait {
	w := &wait{reason: sight.Reason, context: sight.Context}
	if w.Incomplete = sight.Incomplete; sight.Clue != 0 {
		w.clue = s.CodeFrame(sight.Clue)
	}
	own := s.files.runtimes[s.runtime].Encode
	for i := range sight.Frames {
		claimed := sight.Frames[i].Location != nil
		if claimed {
			w.Frames = w.AppendScript(w.Frames, s.runtime, sight.Frames[i].Location)
		} else if own != nil {
			w.Frames, claimed = own(w.Frames, sight.Frames, i, s)
		}
		if !claimed {
			w.Frames = append(w.Frames, s.CodeFrame(sight.Frames[i].Site()))
		}
	}
	return w
}
