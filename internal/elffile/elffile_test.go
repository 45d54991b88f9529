package elffile

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func encode(values ...any) (data []byte) {
	for _, value := range values {
		data, _ = binary.Append(data, binary.LittleEndian, value)
	}
	return data
}

// image is a file with a table of names and then count sections, all named by its first name and holding contents.
func image(names string, count int, flags elf.SectionFlag, contents []byte) []byte {
	header := elf.Header64{Machine: uint16(elf.EM_X86_64), Version: 1, Shentsize: sectionHeaderSize, Shnum: uint16(count + 2), Shstrndx: 1,
		Shoff: uint64(64 + len(names) + len(contents))}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data := encode(header, []byte(names), contents, elf.Section64{}, elf.Section64{Type: uint32(elf.SHT_STRTAB), Off: 64, Size: uint64(len(names))})
	section := elf.Section64{Name: 1, Type: uint32(elf.SHT_PROGBITS), Flags: uint64(flags), Off: uint64(64 + len(names)), Size: uint64(len(contents))}
	return append(data, bytes.Repeat(encode(section), count)...)
}

// endless is a sparse file of any size.
type endless []byte

func (e endless) ReadAt(data []byte, offset int64) (int, error) {
	clear(data)
	copy(data, e[min(offset, int64(len(e))):])
	return len(data), nil
}

func TestHostileHeadersCostLittle(t *testing.T) {
	patch := func(at int, values ...any) []byte {
		data := image("\x00a\x00", 1, 0, nil)
		copy(data[at:], encode(values...))
		return data
	}
	// These are offsets in the file's header, of the first section header, and within a section header.
	const phentsize, shentsize, shnum = 54, 58, 60
	const sectionZero = 64 + 3
	const flagsField, sizeField = 8, 32
	manySections := patch(shnum, uint16(0))
	copy(manySections[sectionZero+sizeField:], encode(uint64(1<<28)))
	for name, data := range map[string][]byte{
		"one long name, many times": image("\x00"+string(bytes.Repeat([]byte("n"), 500_000))+"\x00", 60_000, 0, nil),
		"a huge table of names":     patch(sectionZero+sectionHeaderSize+sizeField, uint64(1<<36)),
		"compressed names":          patch(sectionZero+sectionHeaderSize+flagsField, uint64(elf.SHF_COMPRESSED)),
		"huge section headers":      patch(shentsize, uint16(0xffff), uint16(0xfe00)),
		"huge program headers":      patch(phentsize, uint16(0xffff), uint16(0xfffe)),
		"an extended count":         manySections,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		file, err := Open(endless(data), 1<<40)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 8<<20 || err == nil && len(file.Sections) > 0 {
			t.Errorf("%s: allocated %d bytes, with error %v", name, allocated, err)
		}
	}
}

func TestPagedReadsWhatWasStored(t *testing.T) {
	random, plain := rand.New(rand.NewPCG(1, 1)), make([]byte, 3<<20+17)
	for i := range plain {
		plain[i] = byte(random.IntN(7) * random.IntN(7))
	}
	var deflated bytes.Buffer
	writer, _ := zlib.NewWriterLevel(&deflated, zlib.BestSpeed)
	_, _ = writer.Write(plain)
	_ = writer.Close()
	encoder, _ := zstd.NewWriter(nil)
	for kind, stored := range map[elf.CompressionType][]byte{0: plain, elf.COMPRESS_ZLIB: deflated.Bytes(), elf.COMPRESS_ZSTD: encoder.EncodeAll(plain, nil)} {
		for _, cut := range []bool{false, true} {
			contents, flags := stored, elf.SectionFlag(0)
			if kind != 0 {
				contents, flags = encode(elf.Chdr64{Type: uint32(kind), Size: uint64(len(plain))}, stored), elf.SHF_COMPRESSED
			}
			if cut {
				contents = contents[:len(contents)/2]
			}
			data := image("\x00.debug_info\x00", 1, flags, contents)
			file, err := Open(bytes.NewReader(data), int64(len(data)))
			if err != nil {
				t.Fatal(err)
			}
			section := file.Paged(".debug_info")
			for i := range 60 {
				offset, size := random.IntN(len(plain)), random.IntN(1<<random.IntN(19))
				want, got := plain[offset:min(offset+size, len(plain))], section.Read(uint64(offset), uint64(size))
				if whole := !cut || offset+size < len(plain)/3; !bytes.HasPrefix(want, got) || whole && len(got) < len(want) {
					t.Fatalf("compression %d, cut %v: %d bytes at %d differ", kind, cut, size, offset)
				}
				if i%10 == 9 {
					section.Trim()
				}
			}
			for offset := 0; offset < len(plain); offset += 5000 {
				if section.Read(uint64(offset), 100); section.Memory() > len(plain)*3/4 {
					t.Fatalf("compression %d: reading in order holds %d bytes", kind, section.Memory())
				}
			}
			if section.Trim(); section.Memory() > len(plain)/3 {
				t.Errorf("compression %d: %d bytes are held after Trim", kind, section.Memory())
			}
		}
	}
}

func TestABuildIDIsShort(t *testing.T) {
	for size, want := range map[uint32]int{20: 40, maxIDSize + 1: 0} {
		if id := BuildIDIn(encode(uint32(4), size, uint32(noteBuildID), []byte("GNU\x00"), make([]byte, size))); len(id) != want {
			t.Errorf("a note of %d bytes gives an id of %d digits, want %d", size, len(id), want)
		}
	}
}
