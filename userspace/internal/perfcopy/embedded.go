package perfcopy

import (
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// maxFruitlessSearches keeps a JIT compiler, which makes mappings all the time, from having each one searched.
const maxFruitlessSearches = 32

// findMember gives a mapping the ELF file that lies within its own file, if there is one.
func (all *processes) findMember(r *mapped, key fileKey, m *mapping) {
	key.offset = r.Offset
	found, known := all.members[key]
	if !known {
		archive, err := proc.OpenMapping(r.pid, &r.Mapping, nil)
		if err != nil {
			return
		}
		if info, err := archive.Stat(); err == nil {
			found.file, found.offset, _ = object.OpenMember(archive, info.Size(), r.Offset, r.Path, all.symbols)
		}
		_ = archive.Close()
		all.members[key] = found
	}
	if m.file = found.file; m.file != nil {
		m.offset = found.offset
	}
}

// findUnpacked looks for an ELF file in the memory around code that has none. That must wait until the code runs:
// when it is mapped, the rest may not be unpacked yet.
func (all *processes) findUnpacked(pid int, p *process, m *mapping) {
	if m.file != nil || m.unreadable || m.searched || p.fruitlessSearches >= maxFruitlessSearches {
		return
	}
	m.searched = true
	unpacked, program, _ := object.FindUnpackedIn(pid, m.start)
	if unpacked == nil || all.unpackedBytes+unpacked.Size > object.MaxUnpackedSize {
		p.fruitlessSearches++
		return
	}
	if file, err := unpacked.Open(program, all.symbols); err == nil {
		m.file, m.offset = file, unpacked.Offset
		all.unpacked, all.unpackedBytes = append(all.unpacked, file), all.unpackedBytes+unpacked.Size
	}
}
