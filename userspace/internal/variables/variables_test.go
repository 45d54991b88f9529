package variables

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/stack"
)

// unstarted is a program's memory as its file gives it.
type unstarted struct {
	file   *elffile.File
	module *Module
}

func (p unstarted) Read(address uint64, into []byte) error {
	offset, loaded := p.file.OffsetOf(address)
	if !loaded {
		return ErrBadPointer
	}
	_, err := p.file.Reader.ReadAt(into, int64(offset))
	return err
}

func (p unstarted) ModuleAt(uint64) (*Module, uint64) { return p.module, 0 }
func (unstarted) FunctionAt(uint64) string            { return "" }

func buildPantry(t testing.TB, command string) []byte {
	t.Helper()
	words := strings.Fields(command)
	data, _ := os.ReadFile(testkit.Build(t, "pantry", words[0],
		append(words[1:], "-g", "-w", "-no-pie", "-fno-zero-initialized-in-bss", "testdata/pantry.c")...))
	return data
}

// openPantry returns a program's file, and the symbol of one of its functions.
func openPantry(t *testing.T, program []byte, function string) (*elffile.File, elf.Symbol) {
	t.Helper()
	file, err := elffile.Open(bytes.NewReader(program), int64(len(program)))
	if err != nil {
		t.Fatal(err)
	}
	symbols, _ := file.Symbols()
	return file, symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == function })]
}

func variablesOf(file *elffile.File, frame stack.Frame) []stack.Variable {
	frames := []stack.Frame{frame}
	reader := Reader{Process: unstarted{file, NewModule(debuginfo.New(debuginfo.Files{Main: file}), file, nil)}, Arguments: true, Locals: true}
	reader.Fill(frames, nil)
	return stack.Call{Frame: &frames[0]}.Variables()
}

// stockOf returns the variables of a call of the function stock.
func stockOf(t *testing.T, program []byte) []stack.Variable {
	t.Helper()
	file, stock := openPantry(t, program, "stock")
	return variablesOf(file, stack.Frame{PC: stock.Value + stock.Size, Location: &stack.Location{}})
}

// The end of a prologue is told by the line of the function's first byte, which damaged DWARF may not cover.
func TestFunctionWhoseStartHasNoLine(t *testing.T) {
	program := buildPantry(t, "gcc -O0")
	file, weigh := openPantry(t, program, "weigh")
	const firstRange = 16
	binary.LittleEndian.PutUint64(program[file.Section(".debug_aranges").Offset+firstRange:], weigh.Value+1)
	got := variablesOf(file, stack.Frame{
		PC: weigh.Value + weigh.Size/2, Exact: true, SP: 0x1000, CFA: 0x1010, Location: &stack.Location{Lines: []stack.Line{{Line: 1}}},
	})
	if !slices.ContainsFunc(got, func(v stack.Variable) bool { return v.Name == "grams" }) {
		t.Errorf("got %+v", got)
	}
}

func TestValuesAreWhatTheSourceSays(t *testing.T) {
	source, _ := os.ReadFile("testdata/pantry.c")
	declarations := regexp.MustCompile(`KEPT .*?(\w+)[\[\]\d]* = .*// (.*)`).FindAllSubmatch(source, -1)
	if len(declarations) != 18 {
		t.Fatalf("%d declarations", len(declarations))
	}
	// Bit fields are described in one way up to DWARF 4, and in another since.
	for _, command := range []string{"gcc -gdwarf-2 -O2", "gcc -gdwarf-4 -O2", "gcc -gdwarf-5 -O2", "clang-16 -gdwarf-4", "clang-16 -gdwarf-5 -O2"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			got := map[string]stack.Variable{}
			for _, v := range stockOf(t, buildPantry(t, command)) {
				got[v.Name] = v
			}
			for _, d := range declarations {
				line := 1 + bytes.Count(source[:bytes.Index(source, d[0])], []byte("\n"))
				if v := got[string(d[1])]; v.Text != string(d[2]) || v.Line != line || !v.Static || v.Role != stack.Local {
					t.Errorf("%s: got %+v, want %s at line %d", d[1], v, d[2], line)
				}
			}
		})
	}
}

// The decoder of the formats that Go lacks, given the layout of one that it has, must agree with Go.
func TestUnusualFloatsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		bits := random.Uint64() >> random.IntN(3) >> (random.IntN(8) / 7 * 12) // some are subnormal
		want := math.Float64frombits(bits)
		text := unusualFloat(binary.LittleEndian.AppendUint64(nil, bits), 11, true)
		if got, _, err := big.ParseFloat(text, 10, 53, big.ToNearestEven); math.IsNaN(want) != (text == "nan") ||
			text != "nan" && (err != nil || got.Cmp(big.NewFloat(want)) != 0) {
			t.Fatalf("%#x is %s, want %g", bits, text, want)
		}
	}
}

// A value that the compiler has cut into pieces at any bit is put together as a big number would be.
func TestPiecesAreJoinedBitByBit(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	bitsOf := func(n *big.Int, skip, count uint64) *big.Int {
		n = new(big.Int).Rsh(n, uint(skip))
		return n.Mod(n, new(big.Int).Lsh(big.NewInt(1), uint(count)))
	}
	for range 2000 {
		var c content
		all, total := new(big.Int), uint64(0)
		for range 1 + random.IntN(4) {
			word, unit := random.Uint64(), 1+7*random.Uint64N(2)
			p := piece{bits: unit * (1 + random.Uint64N(32/unit)), skip: unit * random.Uint64N(32/unit), state: stack.Known, data: binary.LittleEndian.AppendUint64(nil, word)}
			part := bitsOf(new(big.Int).SetUint64(word), p.skip, p.bits)
			all.Or(all, part.Lsh(part, uint(total)))
			c.pieces, total = append(c.pieces, p), total+p.bits
		}
		c.offset = random.Uint64N(total)
		count := 1 + random.Uint64N(total-c.offset)
		if got, state := new(Reader).read(c, count); state != stack.Known || magnitude(got).Cmp(bitsOf(all, c.offset, count)) != 0 {
			t.Fatalf("%d bits of %+v are %x, %s", count, c, got, state)
		}
		if got, state := new(Reader).read(c, total-c.offset+1); state != stack.OptimisedOut {
			t.Fatalf("a bit past the end of %+v is %x, %s", c, got, state)
		}
	}
}

func FuzzTypes(f *testing.F) {
	programs := [][]byte{buildPantry(f, "gcc -gdwarf-2 -O2"), buildPantry(f, "clang-16 -gdwarf-5")}
	for which := range programs {
		for _, changes := range testkit.SomeDamage(100) {
			f.Add(uint8(which), changes)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, changes []byte) {
		for _, v := range stockOf(t, testkit.DamageDWARF(t, programs[int(which)%len(programs)], changes)) {
			if len(v.Text) > 1<<20 || v.State == "" {
				t.Errorf("%s is %s, with %d bytes of text", v.Name, v.State, len(v.Text))
			}
		}
	})
}
