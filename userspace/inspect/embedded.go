package inspect

import (
	"io"

	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// findEmbedded gives a file of its own to the code of an archive's member, and to code that was unpacked in memory.
func (s *space) findEmbedded() {
	for i := range s.mappings {
		m := &s.mappings[i]
		if !m.Executable {
			continue
		}
		f := s.fileOf(m)
		switch {
		case f != nil && f.err == nil:
			if m.Offset >= f.LoadedEnd() {
				s.openMember(m, f.ELF.Reader, f.ELF.Size)
			}
		case f != nil && f.isJIT() && s.searchArchive(m):
		case f == nil || f.isJIT() || m.IsMemoryFile():
			s.openUnpacked(m)
		}
	}
}

func (s *space) searchArchive(m *proc.Mapping) bool {
	archive, err := s.openBytes(m)
	if err != nil {
		return false
	}
	defer func() { _ = archive.Close() }()
	info, err := archive.Stat()
	return err == nil && s.openMember(m, archive, info.Size())
}

func (s *space) openMember(code *proc.Mapping, archive io.ReaderAt, size int64) bool {
	var offset uint64
	f := s.keepEmbedded(func(options symbolize.Options) (member *object.File, err error) {
		member, offset, err = object.OpenMember(archive, size, code.Offset, code.Path, options)
		return member, err
	})
	if f.err != nil {
		return false
	}
	key, start := keyOf(code), code.Offset-offset
	for i := range s.mappings {
		if m := &s.mappings[i]; keyOf(m) == key && m.Offset-start < f.LoadedEnd() {
			m.Path, m.Offset = f.Path, m.Offset-start
		}
	}
	s.opened[keyOf(code)] = f
	return true
}

func (s *space) openUnpacked(m *proc.Mapping) {
	unpacked := object.FindUnpacked(s.source, s.mappings, m.Start)
	if unpacked == nil || s.unpackedBytes+unpacked.Size > object.MaxUnpackedSize {
		return
	}
	s.unpackedBytes += unpacked.Size
	open := func(options symbolize.Options) (*object.File, error) {
		return unpacked.Open("/"+s.process.Name, options)
	}
	if f := s.keepEmbedded(open); f.err == nil {
		m.Path, m.Device, m.Inode, m.Offset = f.Path, 0, m.Start, unpacked.Offset
		s.opened[keyOf(m)] = f
	}
}
