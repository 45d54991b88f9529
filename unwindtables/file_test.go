package unwindtables

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// offsetsByName returns the file offset of each symbol.
func offsetsByName(t testing.TB, f *File) map[string]uint64 {
	t.Helper()
	symbols, err := f.elf.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	offsets := map[string]uint64{}
	for _, symbol := range symbols {
		offsets[symbol.Name], _ = f.elf.OffsetOf(symbol.Value)
	}
	return offsets
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func openBytes(t testing.TB, image []byte) *File {
	t.Helper()
	f, err := Open(bytes.NewReader(image), int64(len(image)))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// ruleAt is what the table should hold at an offset.
func ruleAt(f *File, offset uint64) Rule {
	row, err := f.RowAt(offset)
	if errors.Is(err, ErrNoRow) {
		return Rule{}
	}
	if err != nil {
		return otherRule
	}
	return row.Rule()
}

var shapeRules = map[string]string{
	"at_entry":         "standard cfa=rsp+8",
	"at_frame_pointer": "standard cfa=rbp+16 rbp=[cfa-16] rbx=[cfa-24] r13=[cfa-112] r15=lost",
	"at_megabyte":      "standard cfa=rsp+1048584 r13=lost r15=lost",
	"at_restored":      "standard cfa=rbp+16 rbp=[cfa-16] rbx=[cfa-24] r13=[cfa-112] r15=lost",
	"at_far_rbp":       "other",
	"at_gap":           "none",
	"at_register":      "register cfa=r11+8",
	"at_realigned":     "deref cfa=[rbp-8]+0 rbp=[rbp]",
	"at_two_additions": "deref cfa=[rsp+16]+24",
	"at_plt":           "plt cfa=rsp+8+8*(rip&15>=11)",
	"at_ibt_plt":       "plt cfa=rsp+8+8*(rip&15>=10)",
	"at_expression":    "other",
	"at_cfa_at_rsp":    "other",
	"at_vfork":         "register cfa=rsp+0 rip=rdi",
	"at_cfa_below_rsp": "other",
	"at_end":           "end",
	"at_extended":      "standard cfa=rsp+32 rbp=[cfa-16] rbx=[cfa-24]",
	"at_values":        "standard cfa=rsp+48 rbx=[cfa-24] r13=lost r15=lost",
	"at_after_empty":   "standard cfa=rsp+24",
}

func requireRules(t *testing.T, f *File, offsets map[string]uint64, rules map[string]string) {
	t.Helper()
	table := compile(t, f)
	for name, want := range rules {
		if row, rule := ruleAt(f, offsets[name]), table.Lookup(offsets[name]); row.String() != want || rule != row {
			t.Errorf("%s: the row is %q and the table has %q, want %q", name, row, rule, want)
		}
	}
}

func buildShapes(t testing.TB, args ...string) string {
	return testkit.Build(t, "shapes.so", "gcc", append(args, "-shared", "-nostdlib", "testdata/shapes.s")...)
}

func TestClasses(t *testing.T) {
	for name, args := range map[string][]string{
		"bfd":         nil,
		"no index":    {"-Wl,--no-eh-frame-hdr"},
		"version 3":   {"-Wa,--gdwarf-cie-version=3"},
		"gold":        {"-fuse-ld=gold"},
		"moved":       {"-Wl,-Ttext-segment=0x7000000"},
		"terminators": {testkit.TempFile(t, "zero.s", `.section .eh_frame, "a"; .long 0`)},
	} {
		t.Run(name, func(t *testing.T) {
			path := buildShapes(t, args...)
			f := openPath(t, path)
			requireRules(t, f, offsetsByName(t, f), shapeRules)
		})
	}
	t.Run("readelf", func(t *testing.T) { compareWithReadelf(t, buildShapes(t)) })
}

func TestDamagedHeaders(t *testing.T) {
	path := buildShapes(t)
	whole := openPath(t, path)
	index := whole.elf.Section(".eh_frame_hdr").Offset
	for name, damage := range map[string]func(header []byte){
		"intact":   func([]byte) {},
		"omitted":  func(header []byte) { header[2], header[3] = encodingOmitted, encodingOmitted },
		"too long": func(header []byte) { header[11] = 0x7f },
		"unsorted": func(header []byte) { slices.Reverse(header[12:28]) },
		"shifted":  func(header []byte) { copy(header[16:20], header[24:28]) },
	} {
		t.Run(name, func(t *testing.T) {
			image := readFile(t, path)
			damage(image[index:])
			// No section headers: e_shoff, e_shnum and e_shstrndx.
			clear(image[0x28:0x30])
			clear(image[0x3c:0x40])
			requireRules(t, openBytes(t, image), offsetsByName(t, whole), shapeRules)
		})
	}
}

func TestMalformedRecordCostsOnlyItself(t *testing.T) {
	path := buildShapes(t)
	image := bytes.Replace(readFile(t, path), []byte{cfaGNUArgumentsSize, 16, 0x14}, []byte{0x3f, 16, 0x14}, 1)
	f := openBytes(t, image)
	offsets := offsetsByName(t, f)
	if _, err := f.RowAt(offsets["at_values"]); !errors.Is(err, errMalformed) {
		t.Errorf("got %v for an unknown instruction", err)
	}
	requireRules(t, f, offsets, map[string]string{"at_values": "other", "at_end": "end", "at_after_empty": shapeRules["at_after_empty"]})
}

func TestDebugFrame(t *testing.T) {
	source := testkit.TempFile(t, "shapes.s", ".cfi_sections .debug_frame\n"+string(readFile(t, "testdata/shapes.s")))
	build := func(args ...string) string {
		return testkit.Build(t, "shapes.so", "gcc", append(args, "-shared", "-nostdlib", source)...)
	}
	for name, flag := range map[string]string{"plain": "-g0", "compressed": "-gz", "version 4": "-Wa,--gdwarf-cie-version=4"} {
		t.Run(name, func(t *testing.T) {
			f := openPath(t, build(flag))
			requireRules(t, f, offsetsByName(t, f), shapeRules)
		})
	}
	t.Run("in the debug file of a prelinked library", func(t *testing.T) {
		debug, stripped := build(), build("-Wl,-Ttext-segment=0x3000000")
		testkit.Run(t, "objcopy", "--only-keep-debug", debug)
		testkit.Run(t, "objcopy", "--strip-debug", stripped)
		f, image := openPath(t, stripped), readFile(t, debug)
		f.SetDebugFile(func() (io.ReaderAt, int64) { return bytes.NewReader(image), int64(len(image)) })
		requireRules(t, f, offsetsByName(t, f), shapeRules)
	})
}

func TestFirstFrames(t *testing.T) {
	t.Run("the loader's", func(t *testing.T) {
		f := openPath(t, library(t, "ld-linux-x86-64.so.2"))
		c, _ := f.codeAt(entryOffset(f))
		// Its last instruction is the jump to the program.
		for i, _ := c.decode(entryOffset(f)); ; i, _ = c.decode(i.end()) {
			if rule := ruleAt(f, i.offset); rule.Kind != RuleEnd {
				t.Fatalf("%v at %#x", rule, i.offset)
			}
			if endsFlow(i.Op) {
				break
			}
		}
	})
	t.Run("written in C", func(t *testing.T) {
		source := testkit.TempFile(t, "start.c", "void work(void) {} void _start(void) { for (;;) work(); }")
		f := openPath(t, testkit.Build(t, "start", "gcc", "-nostdlib", "-static", source))
		requireRules(t, f, offsetsByName(t, f), map[string]string{"_start": "end", "work": "standard cfa=rsp+8"})
	})
	t.Run("not in a library", func(t *testing.T) {
		f := openPath(t, buildShapes(t, "-Wl,-e,standard"))
		requireRules(t, f, offsetsByName(t, f), shapeRules)
	})
}

func TestDerivedShapes(t *testing.T) {
	f := openPath(t, testkit.Build(t, "bare", "gcc", "-nostdlib", "-static", "testdata/bare.s"))
	offsets := offsetsByName(t, f)
	requireRules(t, f, offsets, map[string]string{"_start": "end", "endless": "none"})
	for name, want := range map[string]string{
		"after_call_in_loop": "standard cfa=rsp+48 rbx=[cfa-16]",
		"after_no_return":    "standard cfa=rsp+32 rbp=[cfa-16] r15=[cfa-24]",
		"at_exit_after_loop": "standard cfa=rsp+16 rbx=[cfa-16]",
		"after_clone":        "end",
		"after_handler":      "signal",
		"at_sigreturn":       "signal",
		"at_vfork":           "register cfa=rsp+0 rip=rdx",
		"at_saved_rsp":       "deref cfa=[rsp+40]+8 rbx=[cfa-16]",
		"at_computed_goto":   "standard cfa=rsp+32 r13=[cfa-16]",
		"at_plt":             "standard cfa=rsp+8",
		"at_plt_push":        "standard cfa=rsp+8",
		"at_plt_jump":        "standard cfa=rsp+16",
		"at_plt_head":        "standard cfa=rsp+16",
		"at_plt_head_jump":   "standard cfa=rsp+24",
	} {
		site, exact := offsets[name], strings.HasPrefix(name, "at_")
		if !exact {
			site--
		}
		if row, err := f.Derive(site, exact); err != nil || row.Rule().String() != want {
			t.Errorf("%s: got %q, %v, want %q", name, row.Rule(), err, want)
		}
		if f.FollowsCall(offsets[name]) == exact {
			t.Errorf("%s: FollowsCall is %v", name, exact)
		}
	}
}

func TestHaskellHasNoRows(t *testing.T) {
	source := testkit.TempFile(t, "Main.hs", "main = print (length (show (product [1 .. 30 :: Integer])))")
	f := openPath(t, testkit.Build(t, "haskell", "ghc", "-g", source))
	offsets := offsetsByName(t, f)
	if f.elf.Section(".debug_frame") == nil {
		t.Fatal("GHC wrote no .debug_frame")
	}
	requireRules(t, f, offsets, map[string]string{"Main_main_info": "none", "StgRun": "none", "hs_main": "standard cfa=rsp+8"})
	for name, want := range map[string]int64{"StgRun": 8, "StgReturn": 16440} {
		if row, err := f.Derive(offsets[name], true); err != nil || row.CFA != frameRow(rsp, want).CFA {
			t.Errorf("%s: got %v, %v, want a CFA of rsp+%d", name, row.CFA, err, want)
		}
	}
}

// countingReader counts what is read through it.
type countingReader struct {
	io.ReaderAt
	reads, bytes int
}

func (r *countingReader) ReadAt(into []byte, offset int64) (int, error) {
	r.reads, r.bytes = r.reads+1, r.bytes+len(into)
	return r.ReaderAt.ReadAt(into, offset)
}

func TestFirstRowOfLargeLibraryTakesFewReads(t *testing.T) {
	opened := openPath(t, library(t, "libLLVM-16.so.1"))
	text := opened.elf.Section(".text")
	reader := &countingReader{ReaderAt: opened.elf.Reader}
	f, err := Open(reader, opened.elf.Size)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := f.RowAt(text.Offset + text.Size/2); err != nil {
		t.Fatal(err)
	}
	if reader.reads > 40 || reader.bytes > 32<<10 {
		t.Errorf("%d reads of %d bytes", reader.reads, reader.bytes)
	}
}

func TestFunctionsAgreeWithSymbols(t *testing.T) {
	f := openPath(t, testkit.Build(t, "program", "gcc", "-O2", "testdata/program.c"))
	listed := map[uint64]uint64{}
	for start, end := range f.Functions() {
		listed[start] = end
	}
	symbols, err := f.elf.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	symbols = slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Size == 0 })
	if len(symbols) < 5 {
		t.Fatalf("only %d functions", len(symbols))
	}
	for _, symbol := range symbols {
		want, _ := f.elf.OffsetOf(symbol.Value)
		if start, end, _ := f.FunctionAt(want + symbol.Size/2); start != want || end != want+symbol.Size || listed[start] != end {
			t.Errorf("%s: %#x to %#x, listed to %#x, want %d bytes at %#x", symbol.Name, start, end, listed[start], symbol.Size, want)
		}
	}
}
