package hotspot

import (
	"cmp"
	"encoding/binary"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const pageBytes, maxPages = 1024, 4096

// pages makes many small reads of a live process cheap. It is kept for no longer than one walk or one name.
type pages struct {
	runtimes.Memory
	// copied, unless nil, is tried before a page is read.
	copied *source.Copies
	known  map[uint64]*[pageBytes]byte
}

func paged(memory runtimes.Memory) *pages {
	return &pages{Memory: memory, known: map[uint64]*[pageBytes]byte{}}
}

var sparePages = sync.Pool{New: func() any { return new([pageBytes]byte) }}

// forget has the next reads see the process as it is then.
func (p *pages) forget() {
	for _, page := range p.known {
		if page != nil {
			sparePages.Put(page)
		}
	}
	clear(p.known)
}

func (p *pages) Read(address uint64, into []byte) error {
	if p.copied != nil && p.copied.Read(address, into) {
		return nil
	}
	start := address &^ (pageBytes - 1)
	if rest := start + pageBytes - address; uint64(len(into)) > pageBytes {
		return p.Memory.Read(address, into)
	} else if uint64(len(into)) > rest {
		return cmp.Or(p.Read(address, into[:rest]), p.Read(address+rest, into[rest:]))
	}
	page, known := p.known[start]
	if !known {
		if len(p.known) == maxPages {
			p.forget()
		}
		if page = sparePages.Get().(*[pageBytes]byte); p.Memory.Read(start, page[:]) != nil {
			sparePages.Put(page)
			page = nil
		}
		p.known[start] = page
	}
	if page == nil {
		return p.Memory.Read(address, into)
	}
	copy(into, page[address-start:])
	return nil
}

// fields is a copy of the start of an object. What lies beyond it reads as zero.
type fields []byte

func readFields(r *runtimes.Reader, address uint64, size uint16) fields {
	return r.Fill(address, make([]byte, size))
}

func (f fields) word(offset uint16) uint64 {
	var word [wordSize]byte
	copy(word[:], f[min(int(offset), len(f)):])
	return binary.LittleEndian.Uint64(word[:])
}

func (f fields) uint32(offset uint16) uint32 { return uint32(f.word(offset)) }
func (f fields) uint16(offset uint16) uint64 { return uint64(uint16(f.word(offset))) }

// wordAt returns zero for a word that cannot be read.
func wordAt(memory runtimes.Memory, address uint64) uint64 {
	r := runtimes.Reader{Memory: memory}
	return r.Word(address)
}
