// Package symbolize turns places in code into locations: function, source file, line and inlined callers.
// [File] does so for an ELF file, [Kernel] for the running kernel and [PerfMap] for code that a JIT compiler wrote.
//
// Whatever is missing or malformed costs a location its names and nothing else, so look-ups return no errors.
package symbolize

import (
	"debug/elf"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/pclntab"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Options says where a File finds what the binary itself does not hold. The zero value searches this machine.
type Options struct {
	// Open opens a regular file by the path that the profiled process knows it by, such as in a container's root.
	// It is tried before this machine's own root.
	Open func(path string) (*os.File, error)
	// DebugDirs are searched for debug files before /usr/lib/debug.
	DebugDirs []string
	// Debuginfod is asked for the debug files that are not found. It may be nil.
	Debuginfod *Debuginfod
	// DebugFile, unless nil, returns the debug file, or nil if there is none. No file is then searched for.
	DebugFile func() *io.SectionReader
	// FunctionAt gives the bounds of the function at a file offset, as file offsets, from its call frame
	// information. It bounds functions that have no symbol, or a symbol with no size. It may be nil.
	FunctionAt func(offset uint64) (start, end uint64, ok bool)
}

// File names the code of one ELF file. It is safe for concurrent use.
type File struct {
	binary   *elffile.File
	options  Options
	segments []*stack.Object
	// whole stands for the file where an offset lies in none of its executable segments.
	whole      *stack.Object
	companions companions

	mu    sync.Mutex
	index index
	// fault is set if a parser has panicked. The file then does without its DWARF.
	fault error
}

// index is all that a File builds on demand, and can drop.
type index struct {
	// golang is nil, once searched for, in a file with no Go code.
	golang        *pclntab.Table
	searchedForGo bool

	built bool
	// debug is the separate debug file that the index was built with.
	debug   *elffile.File
	tables  []*symbolTable
	linkage linkage
	// labels is the table that lists every function, local ones too, or nil.
	labels *symbolTable
	// embedded is the size of the MiniDebugInfo file, which is kept in memory.
	embedded int
	// haskell is nil until code turns up that may be GHC's.
	haskell *haskellEvidence

	// dwarf may be nil. Its addresses plus bias are those of the binary.
	dwarf     *debuginfo.Reader
	bias      uint64
	alternate *elffile.File
}

// Open reads the headers of an ELF file, and leaves the rest until it is needed.
// The path is the one by which the profiled process knows the file. r must stay open until Close.
func Open(r io.ReaderAt, size int64, path string, options Options) (*File, error) {
	binary, err := elffile.Open(r, size)
	if err != nil {
		return nil, err
	}
	whole := &stack.Object{Path: path, BuildID: binary.BuildID(), GoBuildID: binary.GoBuildID(), FileHash: elffile.Hash(r, size)}
	whole.Note = goNote(binary, path)
	f := &File{binary: binary, options: options, whole: whole}
	f.companions = companions{binary: binary, path: path, buildID: f.whole.BuildID, options: options}
	for _, p := range binary.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			segment := *whole
			segment.Start, segment.Limit, segment.Offset = p.Vaddr, p.Vaddr+p.Memsz, p.Off
			f.segments = append(f.segments, &segment)
		}
	}
	return f, nil
}

// Locate describes the code at a file offset. It never returns nil. For a return address, pass the offset before it.
// It may wait for a download, as long as the Debuginfod's patience lasts.
func (f *File) Locate(offset uint64) *stack.Location {
	location := f.Place(offset)
	f.describeAll([]*stack.Location{location}, false)
	return location
}

// LocateAll is Locate for many offsets in any order. It is faster, and ends by freeing what it decompressed.
func (f *File) LocateAll(offsets []uint64) []*stack.Location {
	locations := make([]*stack.Location, len(offsets))
	for i, offset := range offsets {
		locations[i] = f.Place(offset)
	}
	if len(locations) > 0 {
		f.describeAll(slices.Clone(locations), true)
	}
	return locations
}

// Memory estimates the bytes that Release would free.
func (f *File) Memory() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	const slotBytes, goCacheBytes = 40, 256 << 10
	total := f.index.embedded + len(f.index.linkage.slots)*slotBytes + f.index.haskell.memory()
	for _, table := range f.index.tables {
		total += table.memory()
	}
	if f.index.golang != nil {
		total += goCacheBytes
	}
	if f.index.dwarf != nil {
		total += f.index.dwarf.Memory()
	}
	return total
}

// Release frees the indexes. They are built again when needed.
func (f *File) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.index = index{}
}

// Close frees the indexes and closes the debug files. Locations stay valid.
func (f *File) Close() {
	f.Release()
	f.companions.close()
}

// Place returns the location at a file offset with only its object and address. It reads nothing.
func (f *File) Place(offset uint64) *stack.Location {
	if address, loaded := f.binary.AddressOf(offset); loaded {
		return &stack.Location{Object: f.segmentAt(address), Address: address}
	}
	return &stack.Location{Object: f.whole, Address: offset}
}

func (f *File) segmentAt(address uint64) *stack.Object {
	for _, segment := range f.segments {
		if segment.Start <= address && address < segment.Limit {
			return segment
		}
	}
	return f.whole
}

// withIndex runs use under the lock, with an index of the best files that there are by now.
func (f *File) withIndex(use func()) {
	debug, alternate := f.companions.debugFile(true), f.companions.alternateFile(true)
	f.mu.Lock()
	defer f.mu.Unlock()
	defer elffile.Guard(&f.fault)
	if !f.index.built || f.fault != nil && f.index.dwarf != nil || f.index.debug != debug || f.index.alternate != alternate {
		f.index = index{golang: f.index.golang, searchedForGo: f.index.searchedForGo, built: true, debug: debug, alternate: alternate}
		f.indexSymbols()
		f.openDWARF()
	}
	use()
}

// indexSymbols indexes the fullest symbol table there is, and the dynamic symbols only beside a partial one.
func (f *File) indexSymbols() {
	add := func(table *symbolTable, from *elffile.File) bool {
		if table == nil {
			return false
		}
		table.bias = displacement(f.binary, from)
		table.build(func(address uint64) bool { return f.segmentAt(address) != f.whole })
		f.index.tables = append(f.index.tables, table)
		return table.count > 0
	}
	if debug := f.index.debug; debug != nil && add(sectionTable(debug, elf.SHT_SYMTAB), debug) || add(sectionTable(f.binary, elf.SHT_SYMTAB), f.binary) {
		f.index.labels = f.index.tables[len(f.index.tables)-1]
	} else if mini := miniDebugInfo(f.binary); mini != nil {
		f.index.embedded = int(mini.Size)
		add(sectionTable(mini, elf.SHT_SYMTAB), mini)
	}
	// "strip --keep-symbol" leaves a table that is too short to repeat the dynamic one.
	if dynamic := dynamicTable(f.binary); f.index.labels == nil || f.index.labels.records.Size() < dynamic.records.Size() {
		f.index.labels = nil
		add(dynamic, f.binary)
	}
}

func (f *File) openDWARF() {
	holder := f.index.debug
	if !hasDWARF(holder) {
		holder = f.binary
	}
	if hasDWARF(holder) && f.fault == nil {
		f.index.bias = displacement(f.binary, holder)
		f.index.dwarf = debuginfo.New(debuginfo.Files{Main: holder, Alternate: f.index.alternate, Archive: f.companions.archiveFile, Split: f.companions.splitFile})
	}
}

// DebugInfo lends the file's DWARF to Stackweave's own packages. The reader is nil if there is none, and its
// addresses plus bias are the binary's. use must not call the File.
func (f *File) DebugInfo(use func(reader *debuginfo.Reader, bias uint64)) {
	f.withIndex(func() { use(f.index.dwarf, f.index.bias) })
}
