package debuginfo

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
)

// subject is a build of testdata/tides.c.
type subject struct {
	path string
	data []byte
	elf  *elf.File
	// addresses are those of each byte of its function survey.
	addresses []uint64
}

func buildSubject(t testing.TB, command string) (s subject) {
	t.Helper()
	words := strings.Fields(command)
	s.path = testkit.Build(t, "tides", words[0], append(words[1:], "-O2", "-g", "testdata/tides.c")...)
	s.data, _ = os.ReadFile(s.path)
	var err error
	if s.elf, err = elf.NewFile(bytes.NewReader(s.data)); err != nil {
		t.Fatal(err)
	}
	symbols, _ := s.elf.Symbols()
	survey := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "survey" })]
	for i := range survey.Size {
		s.addresses = append(s.addresses, survey.Value+i)
	}
	return s
}

func readerOf(t *testing.T, data []byte) *Reader {
	t.Helper()
	file, err := elffile.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return New(Files{Main: file})
}

func TestAgainstOtherReaders(t *testing.T) {
	for _, command := range []string{"gcc -gdwarf-3", "gcc -gdwarf-4 -gz", "gcc -gdwarf-5", "gcc -gdwarf-5 -gdwarf64", "clang-16 -gdwarf-4", "clang-16 -gdwarf-5"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := buildSubject(t, command)
			r := readerOf(t, s.data)
			compareLines(t, s, r)
			r.Trim() // which must change no answer
			compareEntries(t, s, r)
			compareLocations(t, s, r)
		})
	}
}

func compareLines(t *testing.T, s subject, r *Reader) {
	args := []string{"--obj=" + s.path, "--basenames"}
	for _, address := range s.addresses {
		args = append(args, fmt.Sprintf("%#x", address))
	}
	output, _ := testkit.Run(t, "llvm-symbolizer-16", args...)
	want, deepest := strings.Split(output, "\n\n"), 0
	for i, code := range r.Describe(s.addresses) {
		var got []string
		for _, line := range code.Lines {
			got = append(got, fmt.Sprintf("%s\n%s:%d:%d", line.Function, path.Base(line.File), line.Line, line.Column))
		}
		if deepest = max(deepest, len(got)); strings.Join(got, "\n") != want[i] || len(r.Scopes(s.addresses[i])) != len(got) {
			t.Fatalf("%#x is %q; llvm-symbolizer has %q", s.addresses[i], got, want[i])
		}
	}
	if deepest != 3 {
		t.Errorf("at most %d calls at one address, want clamp in height_of in survey", deepest)
	}
}

// compareEntries holds each attribute of each entry against Go's debug/dwarf.
func compareEntries(t *testing.T, s subject, r *Reader) {
	data, err := s.elf.DWARF()
	if err != nil {
		t.Fatal(err)
	}
	theirs, compared := data.Reader(), 0
	r.Scopes(s.addresses[0])[0].Root().Walk(func(e Entry, _ int) bool {
		want, err := theirs.Next()
		for err == nil && (want.Tag == 0 || want.Tag == dwarf.TagCompileUnit) {
			want, err = theirs.Next()
		}
		if err != nil || e.Tag() != want.Tag || e.offset != uint64(want.Offset) {
			t.Fatalf("a %v at %#x; debug/dwarf has %v, %v", e.Tag(), e.offset, want, err)
		}
		for _, field := range want.Field {
			if v := e.Value(field.Attr); !v.Present() || !sameValue(v, field) {
				t.Errorf("the entry at %#x has %d, %q; debug/dwarf has %v", e.offset, v.Number, v.Bytes, field)
			}
			compared++
		}
		return true
	})
	if compared < 150 {
		t.Errorf("only %d attributes", compared)
	}
}

func sameValue(v Value, want dwarf.Field) bool {
	switch want.Class {
	case dwarf.ClassString:
		return v.Text() == want.Val
	case dwarf.ClassAddress:
		address, _ := v.Address()
		return address == want.Val
	case dwarf.ClassReference:
		e, _ := v.Entry()
		return dwarf.Offset(e.offset) == want.Val
	case dwarf.ClassConstant:
		return v.IsConstant() && int64(v.Number) == want.Val
	case dwarf.ClassFlag:
		return (v.Number != 0) == want.Val
	case dwarf.ClassExprLoc, dwarf.ClassBlock:
		return v.IsExpression() && bytes.Equal(v.Bytes, want.Val.([]byte))
	}
	return true // lists, which are compared by what they hold
}

var listedLocation = regexp.MustCompile(`\[0x(\w+), 0x(\w+)\): (?:DW_OP_reg(\d+) \w+\)?$)?`)

// compareLocations holds the ranges of each list of locations, and the registers in it, against llvm-dwarfdump.
func compareLocations(t *testing.T, s subject, r *Reader) {
	const opReg0 = 0x50
	output, _ := testkit.Run(t, "llvm-dwarfdump-16", "--debug-info", s.path)
	root, inRegisters := r.Scopes(s.addresses[0])[0].Root(), 0
	for text := range strings.SplitSeq(output, "\n\n") {
		if !listedLocation.MatchString(text) {
			continue
		}
		offset, _ := strconv.ParseUint(text[:strings.Index(text, ":")], 0, 64)
		e, _ := root.InUnit(offset)
		registers := map[uint64]string{}
		for line := range strings.SplitSeq(text, "\n") {
			if found := listedLocation.FindStringSubmatch(line); found != nil {
				start, _ := strconv.ParseUint(found[1], 16, 64)
				for end, _ := strconv.ParseUint(found[2], 16, 64); start < end; start++ {
					registers[start] = found[3]
				}
			}
		}
		for _, address := range s.addresses {
			register, listed := registers[address]
			got := e.Value(dwarf.AttrLocation).LocationAt(address)
			if listed != (len(got) > 0) || register != "" && (len(got) != 1 || strconv.Itoa(int(got[0])-opReg0) != register) {
				t.Fatalf("at %#x the location is %x; llvm-dwarfdump has\n%s", address, got, text)
			}
			if register != "" {
				inRegisters++
			}
		}
	}
	if inRegisters < 100 {
		t.Errorf("only %d locations in registers", inRegisters)
	}
}

// FuzzEntries goes where naming an address does not: to every entry, what it refers to, and its locations.
func FuzzEntries(f *testing.F) {
	subjects := []subject{buildSubject(f, "gcc -gdwarf-4"), buildSubject(f, "clang-16 -gdwarf-5")}
	for which := range subjects {
		for _, changes := range testkit.SomeDamage(50) {
			f.Add(uint8(which), changes)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, changes []byte) {
		s := subjects[int(which)%len(subjects)]
		r, address := readerOf(t, testkit.DamageDWARF(t, s.data, changes)), s.addresses[len(s.addresses)/2]
		r.Describe(s.addresses)
		for _, scope := range r.Scopes(address) {
			scope.Root().Walk(func(e Entry, depth int) bool {
				if typ, ok := e.Inherited(dwarf.AttrType).Entry(); ok {
					typ.Value(dwarf.AttrName).Text()
				}
				if expression := e.Value(dwarf.AttrLocation).LocationAt(address); len(expression) > len(s.data) || depth < 1 {
					t.Fatalf("an expression of %d bytes at depth %d", len(expression), depth)
				}
				return true
			})
		}
		if r.Trim(); r.Memory() > 8*keptBytes {
			t.Errorf("it keeps %d bytes", r.Memory())
		}
	})
}
