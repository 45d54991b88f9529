package collector

import (
	"debug/elf"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/ghc"
	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/stack"
)

// HaskellOptions say how Haskell programs are shown.
type HaskellOptions struct {
	// STG shows the STG stack of a program that was built for profiling too, and not its cost-centre stack.
	STG bool
	// Plumbing keeps the frames that are the runtime's own, such as update and catch frames.
	Plumbing bool
}

var haskellKinds = [...]kernel.FrameKind{ghc.Code: kernel.InHaskell, ghc.Return: kernel.OnSTGStack, ghc.Plumbing: kernel.InPlumbing}

func (o HaskellOptions) configure(config *kernel.Config) {
	config.Constants["show_cost_centres"], config.Constants["show_plumbing"] = !o.STG, o.Plumbing
}

// appendHaskell appends walked[i] as the kernel would have.
func (s *snapshotSpace) appendHaskell(frames []kernel.Frame, walked []stack.Frame, i int) []kernel.Frame {
	if walked[i].Method == stack.ByCostCentre {
		return append(frames, s.costCentreAt(walked[i].PC))
	}
	frame, part := s.frameAt(walked[i].Site()), ghc.PartOf(&walked[i])
	switch {
	case frame.Kind() != kernel.InFile:
		return append(frames, frame)
	case part == ghc.Plumbing && !s.haskell.Plumbing && ghc.PartOf(&walked[i-1]) != ghc.Code:
		return frames
	}
	return append(frames, frame.As(haskellKinds[part]))
}

func (s *snapshotSpace) costCentreAt(address uint64) kernel.Frame {
	if m, offset, segment := s.findData(address); segment != nil {
		return kernel.FileFrame(m.first.File(), uint32(offset)).As(kernel.AtCostCentre)
	}
	return kernel.AddressFrame(address)
}

// readConstant reads from a file's read-only data, where GHC keeps the sizes of large frames.
func (s *snapshotSpace) readConstant(address uint64, into []byte) bool {
	m, offset, segment := s.findData(address)
	if segment == nil || segment.Flags&elf.PF_W != 0 {
		return false
	}
	_, err := m.content.bytes.ReadAt(into, int64(offset))
	return err == nil
}

// findData places an address in the file of the code before or after it, since a snapshot lists only code.
func (s *snapshotSpace) findData(address uint64) (_ resolvedMapping, offset uint64, _ *elf.Prog) {
	below, above := uint64(0), ^uint64(0)
	for _, mapping := range s.Mappings {
		if mapping.Start <= address {
			below = max(below, mapping.Start)
		} else {
			above = min(above, mapping.Start)
		}
	}
	const reach = 1 << 31 // of a relative address
	for _, start := range [...]uint64{below, above} {
		if max(start, address)-min(start, address) > reach {
			continue
		}
		m, ok := s.resolve(start)
		if !ok || m.content == nil {
			continue
		}
		file, text := m.content.object.ELF, uint64(m.content.textOffset)
		statedText, _ := file.AddressOf(text)
		stated := address - (m.Start + text - m.Offset) + statedText
		for _, segment := range file.Progs {
			if segment.Type == elf.PT_LOAD && stated-segment.Vaddr < segment.Filesz {
				return m, stated - segment.Vaddr + segment.Off, segment
			}
		}
	}
	return resolvedMapping{}, 0, nil
}

// stitch hides plumbing and marks garbage collection. Locations has one for each frame.
func (n *namer) stitch(locations []*stack.Location, frames []kernel.Frame) []*stack.Location {
	var parts []ghc.Part
	for i, frame := range frames {
		part := ghc.Other
		switch kind := frame.Kind(); kind {
		case kernel.InKernel, kernel.AtAddress:
		case kernel.InFile:
			if file := n.file(frame); file != nil && file.runtime != nil {
				part = file.runtime.PartAt(uint64(frame.Offset()))
			}
		default:
			part = ghc.Part(max(0, slices.Index(haskellKinds[:], kind)))
			if file := n.file(frame); file != nil && isBare(locations[i]) {
				locations[i] = file.haskellName(frame)
			}
		}
		if part != ghc.Other {
			if parts == nil {
				parts = make([]ghc.Part, len(frames))
			}
			parts[i] = part
		}
	}
	if parts == nil {
		return locations
	}
	return ghc.Stitch(locations, parts, n.haskell.Plumbing)
}

func (n *namer) noteGHCVersion(f *file) {
	const maxVersions = 256
	if f.runtime == nil || f.runtime.Version == "" {
		return
	}
	n.files.counters.update(func(s *Stats) {
		if s.GHCVersions == nil {
			s.GHCVersions = map[string]string{}
		}
		if len(s.GHCVersions) < maxVersions {
			s.GHCVersions[f.path] = f.runtime.Version
		}
	})
}

func isBare(location *stack.Location) bool {
	return location.Kind != stack.Haskell && len(location.Lines) == 0
}

// haskellName improves on what symbols could say about a frame that the walk knows to be Haskell.
func (f *file) haskellName(frame kernel.Frame) *stack.Location {
	location := f.names[frame.Offset()]
	if !isBare(location) {
		return location
	}
	improved := *location
	improved.Kind = stack.Haskell
	if content := f.content.Load(); frame.Kind() == kernel.AtCostCentre && content != nil && content.object != nil && content.isIntact() {
		if centre, err := ghc.StaticCostCentre(content.object.ELF, uint64(frame.Offset())); err == nil {
			improved = *ghc.LocateCostCentre(centre)
		}
	}
	f.names[frame.Offset()] = &improved
	return &improved
}
