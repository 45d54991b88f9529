// Package debuginfo reads DWARF versions 2 to 5 lazily and within bounds. A look-up reads the one unit that
// describes an address, and of the rest only the entries that this unit refers to. What is malformed reads as absent.
package debuginfo

import (
	"debug/elf"
	"math"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	maxUnits    = 1 << 20
	maxUnitSize = 256 << 20
	// maxListSize bounds what has no length of its own: a string, a range list, a table of abbreviations.
	maxListSize = 4 << 20
	maxTextSize = 64 << 10
	maxRanges   = 4 << 20
	maxScopes   = 256 << 10

	// The caches are bounded by these between look-ups, and to a few keptBytes in all after Trim.
	maxHeaderBytes = 8 << 20
	maxRecentBytes = 4 << 20
	keptBytes      = 1 << 20

	// Entries that refer to each other could make a small file take for ever. So a Reader may decode workFactor
	// times its files' size, and baseWork bytes, plus workPerLookup for each address; then it finds nothing.
	workFactor    = 8
	baseWork      = 32 << 20
	workPerLookup = 16 << 10
)

// Files is where a binary's DWARF lies.
type Files struct {
	Main *elffile.File
	// Alternate holds what dwz moved out of Main. It may be nil.
	Alternate *elffile.File
	// Archive returns the .dwp package and Split a unit's .dwo file, or nil. Both or neither must be set.
	Archive func() *elffile.File
	Split   func(directory, name string) *elffile.File
}

// Reader answers questions about the addresses that Files.Main states. It is not safe for concurrent use.
type Reader struct {
	files                    Files
	main, alternate, archive *file
	askedForArchive          bool
	// code spans the executable sections.
	code     Range
	coverage coverage
	// credit is the work that is left, and is set back to allowance by each Scopes and Describe. Once it is spent all
	// reads fail, so no outline that was read without it is kept.
	credit, allowance int
	// cutShort is set once the credit has run out, or a unit's split file was not found.
	cutShort bool

	// outlines and loaded hold the most recently used last.
	outlines []recentOutline
	loaded   []*unit
	// signatures is nil until a type unit is needed.
	signatures map[uint64]typePlace
}

type recentOutline struct {
	offset uint64
	*outline
}

// New returns a Reader, which has read nothing yet.
func New(files Files) *Reader {
	r := &Reader{files: files, code: Range{math.MaxUint64, 0}, credit: baseWork, allowance: baseWork}
	r.main, r.alternate = r.newFile(files.Main, ""), r.newFile(files.Alternate, "")
	r.allowFor(r.main)
	r.allowFor(r.alternate)
	for _, section := range files.Main.Sections {
		if section.Flags&elf.SHF_EXECINSTR != 0 {
			r.code = Range{min(r.code.Start, section.Addr), max(r.code.End, section.Addr+section.Size)}
		}
	}
	return r
}

func (r *Reader) allowFor(f *file) {
	size := f.section("info").Size() + f.section("line").Size() + f.section("str").Size() + f.section("abbrev").Size()
	work := workFactor * int(min(size, elffile.MaxSectionSize))
	r.allowance += work
	r.credit += work
}

func (r *Reader) spend(work int) {
	if r.credit -= work; r.credit <= 0 {
		r.cutShort = true
	}
}

// IsPartial reports whether some answer may have lacked what the DWARF says: for want of a file, or past the limit on work.
func (r *Reader) IsPartial() bool {
	main := r.files.Main
	return r.cutShort || r.alternate == nil && (main.Section(".gnu_debugaltlink") != nil || main.Section(".debug_sup") != nil)
}

// Scopes returns the entries of the inlined calls at an address, innermost first, and then that of the function.
func (r *Reader) Scopes(address uint64) (entries []Entry) {
	r.credit = r.allowance
	if o := r.outlineCovering(address); o != nil {
		for i, _ := o.innermost(address); i >= 0; i = o.current.scopes[i].parent {
			entries = append(entries, o.current.scopes[i].entry)
		}
	}
	return entries
}

func (r *Reader) outlineCovering(address uint64) *outline {
	offset, ok := r.listedUnit(address)
	if !ok {
		offset, ok = r.scannedUnit(address)
	}
	if !ok {
		return nil
	}
	return r.outlineAt(offset)
}

func (r *Reader) outlineAt(offset uint64) *outline {
	last := len(r.outlines) - 1
	switch {
	case r.credit <= 0:
		return nil
	case last >= 0 && r.outlines[last].offset == offset:
		return r.outlines[last].outline
	case last >= 0:
		r.outlines[last].forget()
	}
	if i := slices.IndexFunc(r.outlines, func(o recentOutline) bool { return o.offset == offset }); i >= 0 {
		found := r.outlines[i]
		r.outlines = append(slices.Delete(r.outlines, i, i+1), found)
		r.load(found.unit)
		return found.outline
	}
	u := r.main.unitAt(offset)
	if u == nil {
		return nil
	}
	r.keepOutlines(maxRecentBytes)
	o := r.readOutline(u)
	if r.credit > 0 { // or else it may be partial
		r.outlines = append(r.outlines, recentOutline{offset, o})
	}
	return o
}

// load returns the whole of a unit, and keeps it for a while.
func (r *Reader) load(u *unit) []byte {
	if u.data == nil {
		r.keepLoaded(maxRecentBytes)
		if u.data = u.contents(); u.size <= 64<<10 {
			u.data = slices.Clone(u.data) // so as not to keep a page alive
		}
		r.loaded = append(r.loaded, u)
	}
	return u.data
}

func (r *Reader) keepOutlines(budget int) {
	r.outlines = slices.Delete(r.outlines, 0, excess(r.outlines, budget, recentOutline.memory))
}

func (r *Reader) keepLoaded(budget int) {
	n := excess(r.loaded, budget, func(u *unit) int { return len(u.data) })
	for _, u := range r.loaded[:n] {
		u.data = nil
	}
	r.loaded = slices.Delete(r.loaded, 0, n)
}

// excess returns how many of the first items must go for the rest to fit a budget.
func excess[T any](items []T, budget int, size func(T) int) int {
	const maxItems = 512
	for i, item := range slices.Backward(items) {
		if budget -= size(item); budget < 0 || len(items)-i > maxItems {
			return i + 1
		}
	}
	return 0
}

// Trim frees what was decompressed, and all but the latest units: a program's new addresses tend to lie in the same.
func (r *Reader) Trim() {
	for _, o := range r.outlines {
		o.forget()
	}
	r.keepOutlines(2 * keptBytes)
	r.keepLoaded(keptBytes)
	r.main.trim()
	r.alternate.trim()
	r.archive.trim()
}

// Memory estimates the bytes that the Reader holds.
func (r *Reader) Memory() int {
	total := r.coverage.memory() + r.main.memory() + r.alternate.memory() + r.archive.memory()
	for _, o := range r.outlines {
		total += o.memory()
	}
	for _, u := range r.loaded {
		total += len(u.data)
	}
	return total
}
