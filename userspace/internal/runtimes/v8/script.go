package v8

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf16"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxAllSources bounds what one piece of code makes us read, since each function inlined in it can have a script of its own.
const maxLines, maxAllSources = 4 << 20, maxSourceLength + maxSourceMapBytes

const maxDefined = 4096

// script is what is kept of a script and its source. Without the source it has only its file.
type script struct {
	file string
	// firstLine and firstColumn are where the source begins in the file, counted from zero.
	firstLine, firstColumn int
	lineStarts             []int32
	members                []member
	sourceMap              *sourceMap
	// defined spares a function a copy in each piece of code that inlines it.
	defined      map[functionKey]*definition
	definedBytes int
}

type functionKey struct {
	own, inferred string
	start         int
}

func (s *script) Bytes() int {
	bytes := s.definedBytes + 4*len(s.lineStarts) + len(s.members)*int(unsafe.Sizeof(member{}))
	if m := s.sourceMap; m != nil {
		const nameBytes = 48
		bytes += nameBytes*(len(m.files)+len(m.names)) + len(m.segments)*int(unsafe.Sizeof(segment{})) + 4*len(m.lineEnds)
	}
	return bytes
}

// place is a place in a file, counted from one. Zero is not known.
type place struct {
	file         string
	line, column int
}

// readScript reads each script once for a process.
func (h *heap) readScript(in *runtimes.Instance, object uint64) *script {
	id := h.field(object, scriptID)
	file := fileOf(h.name(h.field(object, scriptName)))
	key := source.CodeID{Address: object, Print: uint32(id >> 32), Runtime: uint8(in.Number)}
	if known, ok := in.Codes.Shared(key).(*script); ok && known.file == file {
		return known
	}
	s := &script{file: file, firstLine: h.integer(object, scriptLine), firstColumn: h.integer(object, scriptColumn)}
	if h.Err != nil || *h.sources >= maxAllSources {
		return s
	}
	readFile := in.ReadFile
	if readFile != nil {
		readFile = func(path string, limit int64) ([]byte, error) {
			data, err := in.ReadFile(path, limit)
			*h.sources += len(data)
			return data, err
		}
	}
	own := h.heap(withConstants{in, h.build})
	text := own.field(object, scriptSource)
	if length := int(own.field32(text, stringLength)); length <= maxSourceLength {
		units := own.text(text, length)
		*h.sources += len(units)
		if own.require(own.field(object, scriptID) == id && own.field(object, scriptSource) == text) {
			s.lineStarts, s.members, s.sourceMap = lineStartsOf(units), findMembers(units), readSourceMap(units, file, readFile)
		}
	}
	in.Codes.Share(key, s)
	return s
}

// withConstants adds the runtime's file to a process's memory. The sources of Node's own modules are there.
type withConstants struct {
	in *runtimes.Instance
	*build
}

func (m withConstants) Read(address uint64, into []byte) error {
	err := m.in.Memory.Read(address, into)
	if err != nil && m.file != nil {
		if data := m.file.ELF.Loaded(address-m.in.Bias, uint64(len(into))); data != nil {
			copy(into, data)
			return nil
		}
	}
	return err
}

// fileOf turns the URL that names a module into its path.
func fileOf(name string) string {
	if strings.HasPrefix(name, "file:///") {
		if parsed, err := url.Parse(name); err == nil {
			return parsed.Path
		}
	}
	return name
}

func isLineEnd(unit uint16) bool {
	return unit == '\n' || unit == '\r' || unit == 0x2028 || unit == 0x2029
}

func lineStartsOf(text []uint16) []int32 {
	starts := []int32{0}
	for i, unit := range text {
		if isLineEnd(unit) && (unit != '\r' || i+1 == len(text) || text[i+1] != '\n') {
			if starts = append(starts, int32(i+1)); len(starts) > maxLines {
				return nil
			}
		}
	}
	return slices.Clone(starts)
}

// lineAndColumn counts from zero, in the source.
func (s *script) lineAndColumn(offset int) (line, column int) {
	after, _ := slices.BinarySearch(s.lineStarts, int32(offset+1))
	return after - 1, offset - int(s.lineStarts[after-1])
}

func (s *script) placeOf(offset int) place {
	if s == nil {
		return place{}
	}
	if offset < 0 || offset >= maxSourceLength || s.lineStarts == nil {
		return place{file: s.file}
	}
	line, column := s.lineAndColumn(offset)
	if original, found := s.sourceMap.find(line, column); found {
		return place{s.sourceMap.files[original.file], int(original.line) + 1, int(original.column) + 1}
	}
	if line == 0 {
		column += s.firstColumn
	}
	return place{s.file, max(0, s.firstLine+line+1), max(0, column+1)}
}

// originalName returns what the source map calls a name that stands at an offset, or else that name.
func (s *script) originalName(name string, offset int) string {
	if s.sourceMap == nil || offset < 0 || offset >= maxSourceLength || s.lineStarts == nil {
		return name
	}
	line, column := s.lineAndColumn(offset)
	if original, found := s.sourceMap.find(line, column); found && int(original.from) == column && original.name >= 0 {
		return s.sourceMap.names[original.name]
	}
	return name
}

// define names the function whose parameters start at an offset.
func (s *script) define(own, inferred string, start int) *definition {
	key := functionKey{own, inferred, start}
	if s.defined[key] == nil {
		if s.defined == nil || len(s.defined) == maxDefined {
			s.defined, s.definedBytes = map[functionKey]*definition{}, 0
		}
		const slotBytes = 72
		d := s.newDefinition(own, inferred, start)
		s.defined[key] = d
		s.definedBytes += slotBytes + int(unsafe.Sizeof(*d)) + len(own) + len(inferred) + len(d.line.Function)
	}
	return s.defined[key]
}

func (s *script) newDefinition(own, inferred string, start int) *definition {
	name := cmp.Or(own, inferred, "<anonymous>")
	if own != "" && s.sourceMap != nil {
		name = s.originalName(own, start-len(utf16.Encode([]rune(own))))
	}
	if i, found := slices.BinarySearchFunc(s.members, start, func(m member, at int) int { return int(m.offset) - at }); found && own != "" {
		if class := s.members[i].class; class.name != own {
			name = s.originalName(class.name, class.offset) + "." + name
		} else {
			name = s.originalName(class.name, class.offset)
		}
	}
	at := s.placeOf(start)
	shown := at.file
	if !strings.HasPrefix(shown, "node:") && shown != "" {
		shown = path.Base(shown)
	}
	line := stack.Line{Function: name + " (" + cmp.Or(shown, "<eval>") + ")", SystemName: own, File: at.file, Line: at.line, StartLine: at.line}
	return &definition{line, s}
}
