package hscode

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// memory is an image that starts at address zero.
type memory []byte

func (m memory) Bytes(address, size uint64) []byte {
	m = m[min(address, uint64(len(m))):]
	return m[:min(size, uint64(len(m)))]
}

func (memory) Relocated(uint64) uint64 { return 0 }

// add appends values at the next word, and returns their address.
func (m *memory) add(values ...any) uint64 {
	*m = append(*m, make([]byte, -len(*m)&(word-1))...)
	address := uint64(len(*m))
	for _, value := range values {
		*m, _ = binary.Append(*m, binary.LittleEndian, value)
	}
	return address
}

var (
	testText = Range{0x100, 0x200}
	wanted   = map[uint64]Provenance{
		0x118: {Table: "go_r1_info", Label: "go", Module: "Shop.Till", File: "src/Shop/Till.hs", Line: 12, Column: 3},
		0x140: {Table: "sat_s2_info", Label: "ring.up", Module: "Shop.Till", File: "a:b.hs", Line: 7, Column: 9},
	}
)

// layOut writes the two wanted entries as the given release's rts/IPE.h and code generator do.
func layOut(release string, compressed bool) (m memory, constructors Range) {
	m = make(memory, testText.End)
	strings := []byte{0}
	text := func(s string) uint32 {
		strings = append(append(strings, s...), 0)
		return uint32(len(strings) - len(s) - 1)
	}
	pointer := func(s string) uint64 { return m.add([]byte(s + "\x00")) }
	var entries memory
	var list []uint64
	addresses := []uint64{0x140, 0x118}
	for i, address := range addresses {
		p, span := wanted[address], []string{"(7,9)-(8,1)", "12:3-20"}[i]
		switch release {
		case "9.2":
			list = append(list, m.add(address, pointer(p.Table), pointer("14"), pointer("Int"), pointer(p.Label), pointer(p.Module), pointer(p.File+":"+span), uint64(0)))
		case "9.4":
			entries.add(address, text(p.Table), text("14"), text("Int"), text(p.Label), text(p.Module), text(p.File+":"+span))
		case "9.6":
			entries.add(address, text(p.Table), text("14"), text("Int"), text(p.Label), text("shop-1:"+p.Module), text(p.File), text(span), uint32(0))
		case "9.8":
			entries.add(text(p.Table), text("14"), text("Int"), text(p.Label), text(p.Module), text(p.File), text(span), uint32(0))
		default:
			entries.add(text(p.Table), uint32(14), text("Int"), text(p.Label), text(p.File), text(span))
		}
	}
	unit, module := text("shop-1"), text("Shop.Till")
	part := func(data []byte) uint64 {
		if compressed {
			encoder, _ := zstd.NewWriter(nil)
			data = encoder.EncodeAll(data, nil)
		}
		if release == "9.16" {
			data = append([]byte("\x00EPI\x00EPI"), data...)
		}
		return m.add(data, uint8(0))
	}
	var node uint64
	switch release {
	case "9.2":
		node = m.add(list, uint64(0))
	case "9.4", "9.6":
		node = m.add(uint64(0), part(strings), uint64(len(addresses)), []byte(entries))
	default:
		fields := []uint64{0, 0, uint64(len(addresses)), m.add(addresses), part(entries), uint64(len(entries)), part(strings), uint64(len(strings))}
		if compressed {
			fields[1] = 1
		}
		if release == "9.16" {
			fields = append([]uint64{0}, fields...)
		}
		if node = m.add(fields); release != "9.8" {
			m.add(unit, module)
		}
	}
	// sub $8, %rsp; mov $node, %edi; call
	register := m.add([]byte("\x48\x83\xec\x08\xbf"), uint32(node), []byte("\xe8\x00\x00\x00\x00"))
	other := m.add([]byte("\xbf"), uint32(register), []byte("\xe9\x00\x00\x00\x00"))
	start := m.add(other, register)
	return m, Range{start, start + 2*word}
}

func eachLayout(use func(release string, compressed bool)) {
	for i, release := range []string{"9.2", "9.4", "9.6", "9.8", "9.10", "9.16"} {
		if use(release, false); i >= 3 {
			use(release, true)
		}
	}
}

func TestEveryLayout(t *testing.T) {
	eachLayout(func(release string, compressed bool) {
		t.Run(fmt.Sprint(release, " compressed ", compressed), func(t *testing.T) {
			image, constructors := layOut(release, compressed)
			m := ReadMap(image, testText, constructors)
			for address, want := range wanted {
				if want.Symbols = release == "9.2" || release == "9.4"; !want.Symbols && release != "9.8" {
					want.Unit = "shop-1"
				}
				if got, _ := m.At(address); got != want {
					t.Errorf("%#x is %+v, want %+v", address, got, want)
				}
			}
			if got, ok := m.At(0x120); ok {
				t.Errorf("an address with no table is %+v", got)
			}
		})
	})
}

func FuzzMap(f *testing.F) {
	eachLayout(func(release string, compressed bool) {
		image, _ := layOut(release, compressed)
		f.Add([]byte(image))
	})
	f.Fuzz(func(t *testing.T, data []byte) {
		end := uint64(len(data))
		m := ReadMap(memory(data), testText, Range{end - min(end, 2*word), end})
		for address := testText.Start; address < testText.End; address += word {
			if p, _ := m.At(address); len(p.Label) > maxString || m.Memory() > 3*maxUnpacked {
				t.Fatalf("%+v takes %d bytes", p, m.Memory())
			}
		}
	})
}
