package collector

import (
	"os"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// snapshotSpace shows the Go walker a snapshot, with the code in it read from the files.
type snapshotSpace struct {
	*kernel.Snapshot
	files   *files
	pid     int
	haskell HaskellOptions
	visited []*file
	recent  resolvedMapping
}

type resolvedMapping struct {
	unwind.Mapping
	first   kernel.Frame
	content *content
}

func (s *snapshotSpace) Read(address uint64, into []byte) error {
	if s.Snapshot.Read(address, into) {
		return nil
	}
	if m, ok := s.resolve(address); ok && m.content != nil {
		if _, err := m.content.bytes.ReadAt(into, int64(address-m.Start+m.Offset)); err == nil {
			return nil
		}
	}
	if s.readConstant(address, into) {
		return nil
	}
	return unwind.ErrNotCopied
}

func (s *snapshotSpace) Code(address uint64) (unwind.Mapping, bool) {
	m, ok := s.resolve(address)
	return m.Mapping, ok
}

func (s *snapshotSpace) resolve(address uint64) (resolvedMapping, bool) {
	if s.recent.Start <= address && address < s.recent.End {
		return s.recent, true
	}
	mapping := s.MappingAt(address)
	if mapping == nil {
		return resolvedMapping{}, false
	}
	m := resolvedMapping{Mapping: unwind.Mapping{Start: mapping.Start, End: mapping.End}, first: mapping.First}
	if mapping.First.Kind() == kernel.InFile {
		s.resolveFile(&m, mapping.FromText)
	}
	s.recent = m
	return m, true
}

func (s *snapshotSpace) resolveFile(m *resolvedMapping, fromText bool) {
	file := s.files.byID(m.first.File())
	content := file.await()
	if content != nil && file.key.Part == 0 && !fromText && m.first.Offset() >= content.loadedEnd {
		if file = s.files.partOf(file, m.first.Offset(), s.pid, m.Start); file == nil {
			m.first = kernel.AddressFrame(m.Start)
			return
		}
		content = file.await()
		m.first = kernel.FileFrame(file.ids[0], content.partOffset)
	}
	switch {
	case content == nil:
		m.Unreadable = true
	case content.object == nil:
		m.first = kernel.AddressFrame(m.Start)
	default:
		if fromText {
			m.first += kernel.Frame(content.textOffset &^ uint32(os.Getpagesize()-1))
		}
		tables, err := content.object.Tables()
		m.content, m.Tables, m.Unreadable, m.Offset = content, tables, err != nil, uint64(m.first.Offset())
		if !slices.Contains(s.visited, file) {
			s.visited = append(s.visited, file)
		}
	}
}

func (s *snapshotSpace) frameAt(address uint64) kernel.Frame {
	if m, ok := s.resolve(address); ok {
		return m.first + kernel.Frame(address-m.Start)
	}
	return kernel.AddressFrame(address)
}

// appendFrames gives the Go walker's frames the form that the kernel's have.
func (s *snapshotSpace) appendFrames(frames []kernel.Frame, walked []stack.Frame) []kernel.Frame {
	for i := range walked {
		if walked[i].Haskell != nil {
			frames = s.appendHaskell(frames, walked, i)
		} else {
			frames = append(frames, s.frameAt(walked[i].Site()))
		}
	}
	return frames
}
