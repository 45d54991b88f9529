package finish

import (
	"debug/elf"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// space shows the Go walker a snapshot, with the code in it read from the files.
type space struct {
	*source.Snapshot
	scripts *scripts
	visited []*naming.File
	recent  mapping
	// hasInstances says that the mappings have been searched for runtimes.
	hasInstances bool
}

type mapping struct {
	unwind.Mapping
	code naming.Code
}

func (s *space) Read(address uint64, into []byte) error {
	if s.Snapshot.Read(address, into) {
		return nil
	}
	m, found := s.resolve(address)
	offset := address - m.Start + m.Offset
	if !found {
		// A runtime may keep what a walk needs among a file's constants.
		var segment *elf.Prog
		m, offset, segment = s.findData(address)
		found = segment != nil && segment.Flags&elf.PF_W == 0
	}
	if found && m.code.Object != nil {
		if _, err := m.code.Object.ELF.Reader.ReadAt(into, int64(offset)); err == nil {
			return nil
		}
	}
	return unwind.ErrNotCopied
}

func (s *space) Code(address uint64) (unwind.Mapping, bool) {
	m, ok := s.resolve(address)
	return m.Mapping, ok
}

func (s *space) resolve(address uint64) (mapping, bool) {
	if s.recent.Start <= address && address < s.recent.End {
		return s.recent, true
	}
	listed := s.MappingAt(address)
	if listed == nil {
		return mapping{}, false
	}
	code := s.scripts.Files.CodeOf(listed, s.scripts.process.PID)
	s.recent = mapping{unwind.Mapping{Start: listed.Start, End: listed.End, Unreadable: code.Unreadable}, code}
	if code.Object != nil {
		tables, err := code.Object.Tables()
		s.recent.Tables, s.recent.Unreadable, s.recent.Offset = tables, err != nil, uint64(code.First.Offset())
		if !slices.Contains(s.visited, code.File) {
			s.visited = append(s.visited, code.File)
			// The file may have been opened only now.
			if number, build := code.File.Scripted(); build != nil && s.scripts.instance(number) == nil {
				s.hasInstances = false
			}
		}
	}
	return s.recent, true
}

// findData places an address in the file of the code before or after it, since a snapshot lists only code.
func (s *space) findData(address uint64) (_ mapping, offset uint64, _ *elf.Prog) {
	below, above := uint64(0), ^uint64(0)
	for _, listed := range s.Mappings {
		if listed.Start <= address {
			below = max(below, listed.Start)
		} else {
			above = min(above, listed.Start)
		}
	}
	const reach = 1 << 31 // of a relative address
	for _, start := range [...]uint64{below, above} {
		if max(start, address)-min(start, address) > reach {
			continue
		}
		m, ok := s.resolve(start)
		if !ok || m.code.Object == nil {
			continue
		}
		bias, _ := m.code.Object.Bias(m.Start, m.Offset)
		for _, segment := range m.code.Object.ELF.Progs {
			if within := address - bias - segment.Vaddr; segment.Type == elf.PT_LOAD && within < segment.Filesz {
				return m, segment.Off + within, segment
			}
		}
	}
	return mapping{}, 0, nil
}

// Instance lets a runtime's stepper find its copy in the process.
func (s *space) Instance(runtime int) *runtimes.Instance {
	if s.findInstances(); s.scripts.instance(runtime) != nil {
		return &s.scripts.instance(runtime).Instance
	}
	return nil
}

// Unwound gives the walk the tables that a JIT has written.
func (s *space) Unwound(address uint64) (runtimes.Unwound, bool) {
	return s.scripts.process.Unwound(address)
}

// findInstances waits for files only for a sleeping thread, which has no later sample to make up for this one.
func (s *space) findInstances() {
	if s.hasInstances {
		return
	}
	s.hasInstances = true
	for _, listed := range s.Mappings {
		if listed.First.Kind() != source.InFile {
			continue
		}
		file := s.scripts.Files.ByID(listed.First.File())
		if s.Live != 0 {
			file.Object()
		}
		if _, build := file.Scripted(); build != nil {
			m, _ := s.resolve(listed.Start)
			if bias, ok := file.Object().Bias(m.Start, m.Offset); ok {
				s.scripts.addInstance(file, bias)
			}
		}
	}
}

// Options implements runtimes.Encoder.
func (s *space) Options() runtimes.Options { return s.scripts.Options }

// CodeFrame implements runtimes.Encoder.
func (s *space) CodeFrame(address uint64) source.Frame {
	if m, ok := s.resolve(address); ok {
		return m.code.First + source.Frame(address-m.Start)
	}
	return source.AddressFrame(address)
}

// DataFrame implements runtimes.Encoder.
func (s *space) DataFrame(address uint64) source.Frame {
	if m, offset, segment := s.findData(address); segment != nil {
		return source.FileFrame(m.code.First.File(), uint32(offset))
	}
	return source.AddressFrame(address)
}

// encode returns a stack's frames with walked[i] added in the form that the kernel's have.
func (s *space) encode(into *naming.Stack, walked []stack.Frame, i int) []source.Frame {
	for number, runtime := range s.scripts.Runtimes {
		switch {
		case runtime == nil:
		case walked[i].Runtime == runtime.Name:
			return into.AppendScript(into.Frames, number, walked[i].Location)
		case runtime.Encode != nil:
			if frames, claimed := runtime.Encode(into.Frames, walked, i, s); claimed {
				return frames
			}
		}
	}
	return append(into.Frames, s.CodeFrame(walked[i].Site()))
}
