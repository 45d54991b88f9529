package python

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"regexp"

	"github.com/stackweave/stackweave/internal/elffile"
)

// Sizes and distances in words. They are the same in every version, with the GIL or without.
const (
	// A PyMethodDef is a name, a function, flags and a docstring. A table of them ends in zeros.
	methodWords, allMethodFlags = 4, 0x3ff
	// How far the owner's name is before the pointer to its table: in a PyModuleDef or PyType_Spec, and in a type.
	nameInModule, nameInType = 3, 26
	// methodsSlot is Py_tp_methods, and lastSlot is above all slots' numbers.
	methodsSlot, lastSlot = 64, 256
	// maxDataBytes bounds all writable segments together.
	maxDataBytes = 64 << 20
)

var identifier = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)

// data is a file's writable segment as the loader leaves it.
type data struct {
	file  *elffile.File
	start uint64
	words []uint64
	// referrers has, for each word, the index of one that points at it, or zero.
	referrers []int32
}

// findBuiltins returns the C functions that Python code can call, by their stated addresses, with their names in
// Python. The name is empty where it is in doubt. These tables survive strip, which the functions' symbols do not.
func findBuiltins(file *elffile.File) map[uint64]string {
	builtins, room := map[uint64]string{}, uint64(maxDataBytes)
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_W == 0 || segment.Filesz > room {
			continue
		}
		room -= segment.Filesz
		skipped := -segment.Vaddr % 8
		d := data{file: file, start: segment.Vaddr + skipped}
		image := file.Relocated(d.start, segment.Filesz-min(skipped, segment.Filesz))
		d.words = make([]uint64, len(image)/8)
		for i := range d.words {
			d.words[i] = binary.LittleEndian.Uint64(image[8*i:])
		}
		d.addBuiltins(builtins)
	}
	return builtins
}

func (d *data) addBuiltins(builtins map[uint64]string) {
	tables := map[uint64]map[uint64]string{}
	for i := 0; i+methodWords <= len(d.words); i++ {
		methods, end := map[uint64]string(nil), i
		for ; end+methodWords <= len(d.words) && d.isMethod(end); end += methodWords {
			if methods == nil {
				methods = map[uint64]string{}
			}
			setOnce(methods, d.words[end+1], d.nameAt(end))
		}
		if methods != nil && end+1 < len(d.words) && d.words[end]|d.words[end+1] == 0 {
			tables[d.start+8*uint64(i)], i = methods, end
		} else if methods != nil {
			// The rest of these methods lack an end too.
			i = end - methodWords
		}
	}
	owners := map[uint64]string{}
	for i, word := range d.words {
		if tables[word] != nil && owners[word] == "" {
			owners[word] = d.ownerOf(i)
		}
	}
	for address, methods := range tables {
		for function, name := range methods {
			switch owner := owners[address]; {
			case owner == "" || name == "":
				name = ""
			case owner != "builtins":
				name = owner + "." + name
			}
			setOnce(builtins, function, name)
		}
	}
}

// setOnce leaves a function that has several names with none.
func setOnce(names map[uint64]string, function uint64, name string) {
	if earlier, known := names[function]; known && earlier != name {
		name = ""
	}
	names[function] = name
}

func (d *data) isMethod(i int) bool {
	flags := d.words[i+2]
	return flags != 0 && flags <= allMethodFlags && d.isCode(d.words[i+1]) && d.nameAt(i) != ""
}

func (d *data) isCode(address uint64) bool {
	for _, segment := range d.file.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 && address-segment.Vaddr < segment.Filesz {
			return true
		}
	}
	return false
}

// ownerOf names the module or type that has a table's address in a word.
func (d *data) ownerOf(i int) string {
	const smallestPointer, objectHeaderWords = 1 << 16, 2
	if i < nameInType {
		return ""
	}
	// A module's definition has the size of its state here, or -1. It follows an object's header and three zeros.
	if size := d.words[i-1]; size+1 < smallestPointer && d.words[i-nameInModule-1]|d.words[i-nameInModule-objectHeaderWords] == 0 {
		if name := d.nameAt(i - nameInModule); name != "" {
			return name
		}
	}
	if d.words[i-1] != methodsSlot {
		return d.nameAt(i - nameInType)
	}
	// A list of slots may follow another's last entry, so each place that it could start at is tried.
	for first := i - 1; first >= max(0, i-2*lastSlot) && d.words[first]-1 < lastSlot; first -= 2 {
		if spec := d.referrerOf(first); spec != 0 {
			return d.nameAt(spec - nameInModule)
		}
	}
	return ""
}

// referrerOf returns the first word that points at another and can be a PyType_Spec's, or zero.
func (d *data) referrerOf(i int) int {
	if d.referrers == nil {
		d.referrers = make([]int32, len(d.words))
		for j := len(d.words) - 1; j >= nameInModule; j-- {
			if at := d.words[j] - d.start; at%8 == 0 && at/8 < uint64(len(d.words)) {
				d.referrers[at/8] = int32(j)
			}
		}
	}
	return int(d.referrers[i])
}

// nameAt returns the identifier that a word points at, or "".
func (d *data) nameAt(i int) string {
	const longest = 96
	name, _, ended := bytes.Cut(d.file.Loaded(d.words[i], longest), []byte{0})
	if !ended || !identifier.Match(name) {
		return ""
	}
	return string(name)
}
