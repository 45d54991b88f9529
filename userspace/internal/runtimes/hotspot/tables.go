package hotspot

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"math"

	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	fieldsSymbol, typesSymbol, constantsSymbol = "gHotSpotVMStructs", "gHotSpotVMTypes", "gHotSpotVMIntConstants"

	// The entries have had these layouts since JDK 6. The variables that say so are set only when the library is loaded.
	fieldBytes, fieldName, fieldIsStatic, fieldOffset, fieldAddress = 48, 8, 24, 32, 40
	typeBytes, typeSize                                             = 40, 32
	constantBytes, constantValue                                    = 16, 8

	maxEntries, maxDataBytes = 4096, 16 << 20
	textBlockBytes, maxName  = 16 << 10, 256
)

// tables is what a libjvm.so says about itself, as it would be after loading.
type tables struct {
	file *elffile.File
	// data is the file's variables, from the address start on.
	data  []byte
	start uint64
	texts map[uint64][]byte
	// fields has the offset or address of each Type::field, the size of each type, and the value of each constant.
	fields map[string]uint64
	// missing is a name that was asked for in vain.
	missing string
}

func readTables(file *elffile.File) *tables {
	t := &tables{file: file, texts: map[uint64][]byte{}, fields: map[string]uint64{}}
	exports := file.Exports()
	root := func(name string) uint64 {
		symbol, _ := exports.Find(name)
		return symbol.Value
	}
	fields := root(fieldsSymbol)
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD && fields-segment.Vaddr < segment.Filesz && segment.Filesz <= maxDataBytes {
			t.start, t.data = segment.Vaddr, file.Relocated(segment.Vaddr, segment.Filesz)
			break
		}
	}
	entries := t.entries(t.word(fields), fieldBytes, 0)
	if len(entries) == 0 {
		return t
	}
	t.runInitialisers(entries[0], entries[len(entries)-1]+fieldBytes)
	for _, entry := range entries {
		value := t.word(entry + fieldOffset)
		if uint32(t.word(entry+fieldIsStatic)) != 0 {
			value = t.word(entry + fieldAddress)
		}
		t.fields[t.text(t.word(entry))+"::"+t.text(t.word(entry+fieldName))] = value
	}
	for _, entry := range t.entries(t.word(root(typesSymbol)), typeBytes, 0) {
		t.fields[t.text(t.word(entry))] = t.word(entry + typeSize)
	}
	for _, entry := range t.entries(t.word(root(constantsSymbol)), constantBytes, 0) {
		t.fields[t.text(t.word(entry))] = uint64(uint32(t.word(entry + constantValue)))
	}
	// No field of a method is first, so this one is zero only if its initialiser was not understood.
	if t.fields["Method::_constMethod"] == 0 {
		t.missing = "any offset"
	}
	return t
}

// entries lists a table that ends where the name, at an offset in the entry, is null.
func (t *tables) entries(first, size, name uint64) (addresses []uint64) {
	for entry := first; len(addresses) < maxEntries && t.word(entry+name) != 0; entry += size {
		addresses = append(addresses, entry)
	}
	return addresses
}

// variable returns the eight bytes at an address, or nil.
func (t *tables) variable(address uint64) []byte {
	if at := address - t.start; at < uint64(len(t.data)) && len(t.data[at:]) >= wordSize {
		return t.data[at:][:wordSize]
	}
	return nil
}

func (t *tables) word(address uint64) uint64 {
	if data := t.variable(address); data != nil {
		return binary.LittleEndian.Uint64(data)
	}
	return 0
}

// upTo returns so many of the bytes at an address as the file has, up to a limit.
func (t *tables) upTo(address, limit uint64) []byte {
	for _, segment := range t.file.Progs {
		if within := address - segment.Vaddr; segment.Type == elf.PT_LOAD && within < segment.Filesz {
			return t.file.Loaded(address, min(limit, segment.Filesz-within))
		}
	}
	return nil
}

// text reads by blocks, since names lie close together. A block may start before its segment does.
func (t *tables) text(address uint64) string {
	start := address &^ (textBlockBytes - 1)
	block, known := t.texts[start]
	if !known && len(t.texts) < maxDataBytes/textBlockBytes {
		block = t.upTo(start, textBlockBytes+maxName)
		t.texts[start] = block
	}
	text, _, found := bytes.Cut(block[min(address-start, uint64(len(block))):], []byte{0})
	if !found {
		text, _, _ = bytes.Cut(t.upTo(address, maxName), []byte{0})
	}
	return string(text[:min(len(text), maxName)])
}

func (t *tables) has(name string) bool {
	_, found := t.fields[name]
	return found
}

// address returns the value of the first of some names that the tables have.
func (t *tables) address(names ...string) uint64 {
	for _, name := range names {
		if value, found := t.fields[name]; found {
			return value
		}
	}
	t.missing = cmp.Or(t.missing, names[0])
	return 0
}

// offset is address for what must be small.
func (t *tables) offset(names ...string) uint16 {
	value := t.address(names...)
	if value > math.MaxInt16/2 {
		t.missing = cmp.Or(t.missing, names[0])
	}
	return uint16(value)
}

// flag returns the address of a -XX flag's variable, or zero.
func (t *tables) flag(name string) uint64 {
	for _, kind := range [...]string{"JVMFlag", "Flag"} {
		nameOffset := t.fields[kind+"::_name"]
		for _, entry := range t.entries(t.word(t.fields[kind+"::flags"]), t.fields[kind], nameOffset) {
			if t.text(t.word(entry+nameOffset)) == name {
				return t.word(entry + t.fields[kind+"::_addr"])
			}
		}
	}
	return 0
}
