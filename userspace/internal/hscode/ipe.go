package hscode

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/klauspost/compress/zstd"
)

const (
	// GHC itself has 800 modules with some two million tables.
	maxModules, maxTables = 1 << 16, 8 << 20
	maxString             = 1024
	// maxUnpacked bounds a compressed part of one module, and those that are kept unpacked.
	maxUnpacked = 32 << 20
	// unpackingPerAnswer is how many bytes an answer may unpack beyond what earlier ones have left.
	unpackingPerAnswer, maxUnpacking = 256 << 10, 1 << 30
)

// Provenance is what -finfo-table-map records of a closure or a return point. Any of it may be empty.
type Provenance struct {
	// Table is the name of the info table, such as "$wgo_r1aB_info". With Symbols, it is as the assembler spells it.
	Table   string
	Symbols bool
	// Label is the source binding, such as "parse.go".
	Label        string
	Unit, Module string
	File         string
	Line, Column int
}

// Map is the info table provenance entries (IPE) of a file. It keeps their addresses, and reads the rest when asked.
type Map struct {
	image   Image
	modules []module
	tables  []table // by address

	unpacked      map[uint64][]byte
	unpackedBytes int
	allowance     int
}

type table struct {
	address       uint64
	module, index uint32
}

// ReadMap finds each module's entries through the constructor that registers them with the runtime, which is there
// after strip too. Constructors is the range of .init_array. It returns nil if there are no entries.
func ReadMap(image Image, text, constructors Range) *Map {
	m := &Map{image: image, allowance: maxUnpacking}
	list := image.Bytes(constructors.Start, min(constructors.End-constructors.Start, maxModules*word))
	room := uint64(maxTables)
	for at := uint64(0); at+word <= uint64(len(list)); at += word {
		node := argumentOf(image, pointerIn(image, list, constructors.Start, at))
		if node == 0 {
			continue
		}
		found, ok := readModule(image, text, node)
		if !ok {
			continue
		}
		// Rejected tables use up the room too, so that no file can make this long.
		for i, address := range found.tables(image, room) {
			if room--; text.Holds(address) {
				m.tables = append(m.tables, table{address, uint32(len(m.modules)), uint32(i)})
			}
		}
		m.modules = append(m.modules, found)
	}
	if len(m.tables) == 0 {
		return nil
	}
	m.tables = slices.Clone(m.tables)
	slices.SortFunc(m.tables, func(a, b table) int { return cmp.Compare(a.address, b.address) })
	return m
}

// At returns the provenance of the procedure or the return point at exactly an address. The map may be nil.
func (m *Map) At(address uint64) (Provenance, bool) {
	if m == nil {
		return Provenance{}, false
	}
	i, found := slices.BinarySearchFunc(m.tables, address, func(t table, address uint64) int { return cmp.Compare(t.address, address) })
	if !found {
		return Provenance{}, false
	}
	m.allowance = min(m.allowance+unpackingPerAnswer, maxUnpacking)
	p := m.read(&m.modules[m.tables[i].module], uint64(m.tables[i].index))
	if unit, module, qualified := strings.Cut(p.Module, ":"); qualified {
		p.Unit, p.Module = unit, module
	}
	return p, p.Module != ""
}

// Memory estimates the bytes that the map holds.
func (m *Map) Memory() int {
	if m == nil {
		return 0
	}
	return len(m.tables)*int(unsafe.Sizeof(table{})) + len(m.modules)*int(unsafe.Sizeof(module{})) + m.unpackedBytes
}

// Trim frees what has been unpacked.
func (m *Map) Trim() {
	if m != nil {
		m.unpacked, m.unpackedBytes = nil, 0
	}
}

// part is a module's entries or its strings.
type part struct {
	address uint64
	// size is what it unpacks to, or zero if it is not compressed.
	size uint64
}

func (m *Map) bytes(of part, offset, size uint64) []byte {
	if of.size == 0 {
		return m.image.Bytes(of.address+offset, size)
	}
	data, known := m.unpacked[of.address]
	if !known {
		if m.allowance < int(of.size) {
			return nil
		}
		if m.unpacked == nil || m.unpackedBytes > maxUnpacked {
			m.unpacked, m.unpackedBytes = map[uint64][]byte{}, 0
		}
		data = unpack(m.image, of)
		m.unpacked[of.address], m.unpackedBytes, m.allowance = data, m.unpackedBytes+len(data), m.allowance-int(of.size)
	}
	data = data[min(offset, uint64(len(data))):]
	return data[:min(size, uint64(len(data)))]
}

// unpack reads one zstd frame. Its length is not recorded, so the decoder meets other data after it, and complains.
func unpack(image Image, packed part) []byte {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxUnpacked), zstd.WithDecodeAllCapLimit(true))
	if err != nil {
		return nil
	}
	defer decoder.Close()
	const overhead = 1 << 10
	data, _ := decoder.DecodeAll(image.Bytes(packed.address, packed.size+packed.size/128+overhead), make([]byte, 0, packed.size))
	if uint64(len(data)) < packed.size {
		return nil
	}
	return data[:packed.size]
}

func (m *Map) text(of part, offset uint64) string {
	text, _, ended := bytes.Cut(m.bytes(of, offset, maxString), []byte{0})
	if !ended {
		return ""
	}
	return string(text)
}

// setPlace reads "File.hs:12:5-9" or "File.hs:(12,5)-(14,2)", as GHC spells a span.
func (p *Provenance) setPlace(place string) {
	colon := strings.LastIndex(place, ":(")
	if colon < 0 || !strings.HasSuffix(place, ")") {
		colon = strings.LastIndexByte(place[:max(strings.LastIndexByte(place, ':'), 0)], ':')
	}
	if colon <= 0 {
		return
	}
	numbers := strings.FieldsFunc(place[colon:], func(r rune) bool { return r < '0' || r > '9' })
	if len(numbers) >= 2 {
		line, _ := strconv.ParseInt(numbers[0], 10, 32)
		column, _ := strconv.ParseInt(numbers[1], 10, 32)
		p.File, p.Line, p.Column = place[:colon], int(line), int(column)
	}
}
