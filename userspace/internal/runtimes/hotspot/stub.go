package hotspot

import (
	"bytes"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// The tables leave out StubCodeDesc, so its list is found only in a file that has its symbols.
	routinesSymbol = "_ZN12StubCodeDesc5_listE"

	maxStubName, maxRoutines, maxSymbolBytes = 64, 1024, 64 << 20
)

// stub is code that is no method's, by the names that the virtual machine has for it and for its parts.
type stub struct {
	name     string
	routines []routine
}

// routine is such as an intrinsic. Its bounds count from the blob's address.
type routine struct {
	name       string
	start, end uint64
}

// Locate implements runtimes.Code. A position is an offset in the blob.
func (s *stub) Locate(position uint32) *stack.Location {
	line := stack.Line{Function: s.name}
	for _, r := range s.routines {
		if r.start <= uint64(position) && uint64(position) < r.end {
			line.Function = r.name
		}
	}
	return &stack.Location{Kind: stack.JIT, Lines: []stack.Line{line}}
}

func readName(r *runtimes.Reader, address uint64) string {
	text, _, _ := bytes.Cut(r.Fill(address, make([]byte, maxStubName)), []byte{0})
	return string(text)
}

func (b *build) readStub(r *runtimes.Reader, bias uint64, found *blob) *stub {
	s := &stub{name: readName(r, found.name)}
	if !strings.HasPrefix(s.name, routinesName) || b.routines() == 0 {
		return s
	}
	// A StubCodeDesc is the next one, a group, a name, in JDK 8 a number, and then its bounds.
	const nameField = 2 * wordSize
	bounds := uint16(nameField + wordSize)
	if b.version == oldestVersion {
		bounds += wordSize
	}
	list := &runtimes.Reader{Memory: r.Memory}
	for i, next := 0, list.Word(bias+b.routines()); next != 0 && i < maxRoutines; i++ {
		f := readFields(list, next, bounds+2*wordSize)
		start, end := f.word(bounds)-found.Address, f.word(bounds+wordSize)-found.Address
		if next = f.word(0); start < end && end <= found.size {
			if own := readName(list, f.word(nameField)); own != "" {
				s.routines = append(s.routines, routine{"StubRoutines::" + own, start, end})
			}
		}
	}
	return s
}

func findRoutines(file *elffile.File) uint64 {
	for symbol := range file.SymbolsWithin(maxSymbolBytes) {
		if symbol.Name == routinesSymbol {
			return symbol.Value
		}
	}
	return 0
}
