package haskell

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/hscode"
)

const (
	// Haskell code has no CFI, so a Haskell program of any size has far more text for each byte of .eh_frame than C
	// has. Only the constants of such files, and of small ones, are searched.
	smallConstants = 1 << 20
	textPerCFIByte = 16
)

// The runtime's strings that lead to the rest.
const (
	versionKey  = "GHC version\x00"
	wayKey      = "RTS way\x00"
	weakPhase   = "traverseWeakPtrList\x00"
	scavenging  = "scavenge_one: strange object"
	markingLate = "mark_closure: unimplemented/strange closure type"
)

// Build describes the copy of GHC's runtime system in a file.
type Build struct {
	// Version is such as "9.4.8", and Way such as "thr_p". Either is empty if it was not found.
	Version, Way string
	// collectors do a collection's work, and coordinators call them. Both hold file offsets.
	collectors, coordinators []extent
	// labelTable is a stated address, or zero.
	labelTable uint64
}

// Has reports whether the way has a part, such as "thr", "p", "debug" or "dyn".
func (b *Build) Has(part string) bool { return slices.Contains(strings.Split(b.Way, "_"), part) }

func (b *Build) atLeast(major, minor int) bool {
	var version [2]int
	_, _ = fmt.Sscanf(b.Version, "%d.%d", &version[0], &version[1])
	return slices.Compare(version[:], []int{major, minor}) >= 0
}

// findBuild returns the runtime in a file, stripped or not, or nil if it holds none. For most other files it reads
// a few kilobytes. Functions lists the file offsets at which each function with CFI starts and ends.
func findBuild(file *elffile.File, functions iter.Seq2[uint64, uint64]) *Build {
	if !holdsRuntime(file) {
		return nil
	}
	constants := file.FindConstants(versionKey, wayKey, weakPhase, scavenging, markingLate)
	code := readCode(file, functions, constants)
	runtime := &Build{
		Version: code.valueBeside(versionKey, regexp.MustCompile(`^\d+\.\d+\.\d[\d.]*$`)),
		Way:     strings.TrimPrefix(code.valueBeside(wayKey, regexp.MustCompile(`^rts(_[a-z]+)+$`)), "rts_"),
	}
	runtime.collectors, runtime.coordinators = code.findCollector()
	runtime.labelTable = runtime.findLabelTable(file)
	return runtime
}

// holdsRuntime is true only of a file that has the sections .text and .rodata.
func holdsRuntime(file *elffile.File) bool {
	return worthSearching(file) && len(file.FindConstants(hscode.Signature)) > 0
}

func worthSearching(file *elffile.File) bool {
	constants, text, cfi := file.Section(".rodata"), file.Section(".text"), file.Section(".eh_frame")
	if constants == nil || text == nil || cfi == nil {
		return false
	}
	return constants.FileSize <= smallConstants ||
		text.FileSize/textPerCFIByte >= cfi.FileSize && file.Section(".gopclntab") == nil
}

// PartAt returns the part in garbage collection of the function at a file offset.
func (b *Build) PartAt(offset uint64) Part {
	holds := func(e extent) bool { return offset >= e.start && offset < e.end }
	switch {
	case slices.ContainsFunc(b.collectors, holds):
		return Collector
	case slices.ContainsFunc(b.coordinators, holds):
		return Coordinator
	}
	return Other
}
