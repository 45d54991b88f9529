package unwindtables

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/internal/dwarfexpr"
	"github.com/stackweave/stackweave/internal/testkit"
)

// smallImage builds a file of a few kilobytes, which the fuzzer can vary quickly.
func smallImage(f *testing.F, source string, args ...string) []byte {
	text := bytes.ReplaceAll(readFile(f, source), []byte(".skip 70000"), []byte(".skip 7"))
	return readFile(f, testkit.Build(f, "seed", "gcc", append(args, "-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro",
		testkit.TempFile(f, "seed.s", string(text)))...))
}

func evaluateRow(row *Row) {
	context := dwarfexpr.Context{
		Register: func(number uint64) (uint64, error) { return number << 12, nil },
		Memory:   func(uint64, []byte) error { return nil },
	}
	for _, recipe := range append(row.Registers[:], row.CFA) {
		if recipe.Expression != "" {
			_, _ = dwarfexpr.Value([]byte(recipe.Expression), &context, 1)
		}
	}
	_ = row.Rule().String()
}

func FuzzFile(f *testing.F) {
	f.Add(smallImage(f, "testdata/shapes.s", "-shared"))
	f.Add(smallImage(f, "testdata/shapes.s", "-static", "-Wl,-e,unusual"))
	f.Add(smallImage(f, "testdata/bare.s", "-static"))
	f.Fuzz(func(t *testing.T, image []byte) {
		file, err := Open(bytes.NewReader(image), int64(len(image)))
		if err != nil {
			return
		}
		table, err := file.Compile()
		if err != nil {
			return
		}
		for r := range table.Ranges() {
			if row, err := file.RowAt(r.Start); err == nil {
				if evaluateRow(&row); row.Start > r.Start || row.End <= r.Start {
					t.Fatalf("the row at %#x is for %#x to %#x", r.Start, row.Start, row.End)
				}
			}
			file.FollowsCall(r.End)
		}
		for start, end := range file.Functions() {
			if start >= end {
				t.Fatalf("a function from %#x to %#x", start, end)
			}
		}
	})
}

func FuzzFrames(f *testing.F) {
	section, err := openBytes(f, smallImage(f, "testdata/shapes.s", "-shared")).elf.SectionData(".eh_frame")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(section, false)
	f.Add([]byte(sized("\xff\xff\xff\xff\x04\x00\x08\x00"+testFactors+testInitial)+sized(little(0, 4)+little(64, 8)+little(32, 8)+twoRows)), true)
	f.Fuzz(func(t *testing.T, data []byte, debug bool) {
		source := framesOf(data, debug)
		entries, _ := source.records.section.scanned()
		for _, entry := range entries {
			if found, err := source.locate(entry.start); err != nil || !found.covered {
				continue
			}
			next := entry.start
			_ = source.rows(next, func(row *Row) bool {
				if evaluateRow(row); row.Start != next || row.End <= next {
					t.Fatalf("a row from %#x to %#x follows one that ends at %#x", row.Start, row.End, next)
				}
				next = row.End
				return true
			})
		}
	})
}

// FuzzPlain holds the quick way of compiling against the general one.
func FuzzPlain(f *testing.F) {
	f.Add([]byte("\x41\x0e\x10\x86\x02\x43\x0d\x06\x8f\x03\x02\x50\x0a\xcf\x0c\x07\x08\x41\x0b\x2e\x10\x03\x01\x01\x0e\x90\x01\x00"), uint16(400))
	f.Fuzz(func(t *testing.T, code []byte, size uint16) {
		changes, ok := plainChanges(nil, code, uint64(size)+1)
		if !ok {
			return
		}
		var p program
		var want []change
		plain := &cie{codeAlignment: 1, dataAlignment: -8, returnColumn: rip, initial: frameRow(rsp, 8)}
		for p.start(&fde{end: uint64(size) + 1, cie: plain, instructions: fields{Cursor: cursor.Cursor{Data: code}}}); p.next(); {
			want = append(want, change{p.row.Start, p.row.Rule().pack()})
		}
		if p.code.err() != nil || !slices.Equal(changes, want) {
			t.Fatalf("got %x, want %x and %v", changes, want, p.code.err())
		}
	})
}

const codeStart = 0x80

// imageOf wraps instructions in the least ELF file. They start at codeStart.
func imageOf(t *testing.T, instructions []byte) []byte {
	size := uint64(codeStart + len(instructions))
	image, err := binary.Append(nil, binary.LittleEndian, struct {
		header  elf.Header64
		segment elf.Prog64
		_       uint64
	}{
		header: elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64),
			Version: 1, Entry: codeStart, Phoff: 64, Phentsize: 56, Phnum: 1,
		},
		segment: elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Off: codeStart, Vaddr: codeStart, Filesz: size - codeStart},
	})
	if err != nil {
		t.Fatal(err)
	}
	return append(image, instructions...)
}

func FuzzDerive(f *testing.F) {
	text, err := openBytes(f, smallImage(f, "testdata/bare.s", "-static")).elf.SectionData(".text")
	if err != nil {
		f.Fatal(err)
	}
	for site := 0; site < len(text); site += 16 {
		f.Add(text, uint16(site), site%32 == 0)
	}
	f.Fuzz(func(t *testing.T, instructions []byte, site uint16, exact bool) {
		file, offset := openBytes(t, imageOf(t, instructions)), codeStart+uint64(int(site)%(len(instructions)+1))
		file.FollowsCall(offset)
		file.FunctionAt(offset)
		if row, err := file.Derive(offset, exact); err == nil {
			if evaluateRow(&row); !row.Derived || row.CFA.Kind == Unchanged {
				t.Fatalf("not a whole row: %+v", row)
			}
		}
	})
}
