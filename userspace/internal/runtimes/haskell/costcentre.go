package haskell

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Offsets in a cost-centre stack and in a cost centre.
const (
	stackCentre  = 8
	stackParent  = 16
	stackDepth   = 40
	centreLabel  = 8
	centreModule = 16
	centreSpan   = 24

	// maxCostCentres is far above real depths, since the runtime folds recursion.
	maxCostCentres = 4096
)

// appendCostCentres appends the cost-centre stack at a position in a profiling build, innermost first. A frame's PC is
// the address of its cost centre, and all that is known of one whose names cannot be read.
func (w *Walker) appendCostCentres(frames []stack.Frame, at Position) ([]stack.Frame, error) {
	err := w.attempt(func() {
		top := at.costCentres
		if top == 0 {
			top = w.savedCostCentres(at.Thread + at.header)
		}
		// Each entry states its depth, so garbage shows at once and the loop ends.
		for depth := w.word(top + stackDepth); w.require(depth < maxCostCentres && w.word(top+stackDepth) == depth); depth-- {
			frame := stack.Frame{PC: w.word(top + stackCentre), SP: top, Exact: true, Method: stack.ByCostCentre, Haskell: &stack.HaskellFrame{Thread: at.Thread}}
			var centre *stack.CostCentre
			if w.attempt(func() { centre = w.costCentre(frame.PC) }) == nil {
				frame.Haskell.CostCentre, frame.Location = centre, locateCostCentre(centre)
			}
			frames = append(frames, frame)
			if top = w.word(top + stackParent); top == 0 {
				w.require(depth == 0)
				return
			}
		}
	})
	return frames, err
}

// savedCostCentres tries the place of each version. Where the field is later, the words tried first hold counts.
func (r *reader) savedCostCentres(fields uint64) (top uint64) {
	for at := fields + threadCostCentre; at <= fields+threadCostCentre+2*word; at += word {
		if r.attempt(func() {
			top = r.word(at)
			r.require(top%word == 0 && r.word(top+stackDepth) < maxCostCentres && r.word(top+stackCentre) != 0)
		}) == nil {
			break
		}
	}
	return top
}

func (r *reader) costCentre(address uint64) *stack.CostCentre {
	return &stack.CostCentre{
		Label:  r.text(r.word(address + centreLabel)),
		Module: r.text(r.word(address + centreModule)),
		Span:   r.text(r.word(address + centreSpan)),
	}
}

// A span is file:line:column, file:line:column-column or file:(line,column)-(line,column).
var spanPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.+?):\(?(\d+)[:,](\d+)(-\d+|\)-\(\d+,\d+\))?$`)
})

// locateCostCentre returns the location that shows a cost centre.
func locateCostCentre(centre *stack.CostCentre) *stack.Location {
	line := stack.Line{Function: centre.Module + "." + centre.Label}
	line.SystemName = line.Function + " (" + centre.Span + ")"
	if parts := spanPattern().FindStringSubmatch(centre.Span); parts != nil {
		line.File = parts[1]
		line.Line, _ = strconv.Atoi(parts[2])
		line.Column, _ = strconv.Atoi(parts[3])
		line.StartLine = line.Line
	}
	return &stack.Location{Kind: stack.Haskell, Lines: []stack.Line{line}}
}

// staticCostCentre reads the cost centre at an offset in a file, which outlasts the processes that ran it.
func staticCostCentre(file *elffile.File, offset uint64) (*stack.CostCentre, error) {
	address, loaded := file.AddressOf(offset)
	r := reader{memory: image{file}}
	r.require(loaded)
	var texts [3]string
	for i, field := range [...]uint64{centreLabel, centreModule, centreSpan} {
		pointer := r.word(address + field)
		if pointer == 0 {
			pointer = addendAt(file, address+field)
		}
		r.require(pointer != 0)
		texts[i] = r.text(pointer)
	}
	if r.err != nil {
		return nil, fmt.Errorf("read cost centre at %#x: %w", offset, r.err)
	}
	return &stack.CostCentre{Label: texts[0], Module: texts[1], Span: texts[2]}, nil
}

// addendAt finds a pointer that the linker left to the loader, as lld does in a position-independent file.
// Linkers put the relative relocations first, in order of address.
func addendAt(file *elffile.File, address uint64) uint64 {
	const entrySize = 24
	section := file.Section(".rela.dyn")
	if section == nil {
		return 0
	}
	for low, high := uint64(0), section.FileSize/entrySize; low < high; {
		middle := (low + high) / 2
		entry, err := file.Bytes(section.Offset+middle*entrySize, entrySize)
		if err != nil {
			break
		}
		relative := elf.R_X86_64(binary.LittleEndian.Uint32(entry[word:])) == elf.R_X86_64_RELATIVE
		switch at := binary.LittleEndian.Uint64(entry); {
		case !relative || at > address:
			high = middle
		case at < address:
			low = middle + 1
		default:
			return binary.LittleEndian.Uint64(entry[2*word:])
		}
	}
	return 0
}
