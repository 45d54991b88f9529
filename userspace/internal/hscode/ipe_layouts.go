package hscode

import "iter"

// module is the entries of one module, in one of the forms that rts/IPE.h has had.
type module struct {
	form             *form
	count            uint64
	addresses        uint64 // of the tables, form.stride apart
	entries, strings part
	// unit and name are offsets in strings, in the forms whose entries name no module.
	unit, name uint32
}

// form gives the offsets in an entry. Each holds a 32-bit offset in the module's strings, or else a pointer.
// Zero stands for a field that is absent, except in table.
type form struct {
	size, stride                     uint64
	table, label, module, file, span uint64
	pointers                         bool
}

var (
	// From 9.2 to 9.4.2 the runtime is given a list of pointers to entries, ended by zero.
	form92 = &form{size: 56, stride: word, table: 8, label: 32, module: 40, span: 48, pointers: true}
	// Then it is given a node: next, strings, count, and the entries, each of which starts with its table's address.
	form94 = &form{size: 32, stride: 32, table: 8, label: 20, module: 24, span: 28}
	form96 = &form{size: 40, stride: 40, table: 8, label: 20, module: 24, file: 28, span: 32}
	// From 9.8 on: next, compressed, count, addresses, entries and their size, strings and their size.
	form98 = &form{size: 32, stride: word, label: 12, module: 16, file: 20, span: 24}
	// From 9.10 on the node goes on to name the unit and the module.
	form910 = &form{size: 24, stride: word, label: 12, file: 16, span: 20}
)

// After 9.14 a node has an id as its second word, and its entries and strings each follow a word that says that they
// have not been stripped.
const partMagic = 0x4950450049504500

// readModule tells the form by what fits, since a library does not say which GHC built it.
func readModule(image Image, text Range, node uint64) (module, bool) {
	const longest = 10 * word
	data := image.Bytes(node, longest)
	data = append(data[:len(data):len(data)], make([]byte, longest-len(data))...)
	pointer := func(i uint64) uint64 { return pointerIn(image, data, node, i*word) }
	number := func(i uint64) uint64 { return u64(data[i*word:]) }
	for shift := range uint64(2) {
		compressed, count, size := number(1+shift), number(2+shift), number(5+shift)
		if number(0) != 0 || compressed > 1 || count == 0 || count > maxTables || size != count*form98.size && size != count*form910.size {
			continue
		}
		m := module{form: form98, count: count, addresses: pointer(3 + shift), entries: part{address: pointer(4 + shift)}, strings: part{address: pointer(6 + shift)}}
		if names := number(8 + shift); size == count*form910.size {
			m.form, m.unit, m.name = form910, uint32(names), uint32(names>>32)
		}
		if compressed == 1 {
			m.entries.size, m.strings.size = size, number(7+shift)
		}
		if shift == 1 {
			if magic := image.Bytes(m.entries.address, word); len(magic) < word || u64(magic) != partMagic {
				return module{}, false
			}
			m.entries.address, m.strings.address = m.entries.address+word, m.strings.address+word
		}
		return m, max(m.entries.size, m.strings.size) <= maxUnpacked
	}
	if count := number(2); number(0) == 0 && count > 0 && count <= maxTables && text.Holds(pointer(3)) {
		first := node + 3*word
		m := module{form: form94, count: count, addresses: first, entries: part{address: first}, strings: part{address: pointer(1)}}
		// The fifth word of the first entry is an offset and padding, or else the next entry's table. With one entry
		// nothing tells, but a module has that only if it has nearly no code.
		if count > 1 && !text.Holds(pointer(7)) {
			m.form = form96
		}
		return m, true
	}
	first := pointer(0)
	return module{form: form92, count: maxTables, addresses: node}, first != 0 && text.Holds(pointerAt(image, first))
}

// tables yields the address of each entry's table, up to a limit.
func (m *module) tables(image Image, limit uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(index, address uint64) bool) {
		const batch = 512
		count, stride := min(m.count, limit), m.form.stride
		for first := uint64(0); first < count; first += batch {
			start := m.addresses + first*stride
			data := image.Bytes(start, min(batch, count-first)*stride)
			for i := range min(batch, count-first) {
				address := pointerIn(image, data, start, i*stride)
				if m.form.pointers && address == 0 || i*stride >= uint64(len(data)) {
					return
				}
				if m.form.pointers {
					address = pointerAt(image, address)
				}
				if !yield(first+i, address) {
					return
				}
			}
		}
	}
}

func (m *Map) read(of *module, index uint64) (p Provenance) {
	form, entries, offset := of.form, of.entries, index*of.form.size
	if form.pointers {
		entries, offset = part{address: pointerAt(m.image, of.addresses+index*word)}, 0
	}
	entry := m.bytes(entries, offset, form.size)
	if uint64(len(entry)) < form.size {
		return p
	}
	field := func(at uint64) string {
		if form.pointers {
			return m.text(part{address: pointerIn(m.image, entry, entries.address, at)}, 0)
		}
		return m.text(of.strings, uint64(u32(entry[at:])))
	}
	p.Table, p.Label, p.Symbols = field(form.table), field(form.label), form == form92 || form == form94
	if form.module != 0 {
		p.Module = field(form.module)
	} else {
		p.Unit, p.Module = m.text(of.strings, uint64(of.unit)), m.text(of.strings, uint64(of.name))
	}
	if form.file != 0 {
		p.setPlace(field(form.file) + ":" + field(form.span))
	} else {
		p.setPlace(field(form.span))
	}
	return p
}
