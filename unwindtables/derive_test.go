package unwindtables

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/arch/x86/x86asm"
)

// withoutCFI opens a file as if it had no unwind information.
func withoutCFI(t testing.TB, path string) *File {
	f := openPath(t, path)
	f.ehFrame, f.debugFrame = func() *section { return nil }, func() *section { return nil }
	return f
}

// place is an instruction, or with !exact the last byte of a call.
type place struct {
	site  uint64
	exact bool
}

// samplePlaces picks instructions and calls of functions that have CFI, and leaves out padding.
func samplePlaces(f *File, functions int) (places []place) {
	var all [][2]uint64
	for start, end := range f.Functions() {
		all = append(all, [2]uint64{start, end})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range functions {
		function := all[random.IntN(len(all))]
		c, _ := f.codeAt(function[0])
		var instructions, calls []place
		for offset := function[0]; offset < function[1]; {
			i, ok := c.decode(offset)
			if !ok {
				break
			}
			if offset = i.end(); !i.isPadding() {
				instructions = append(instructions, place{i.offset, true})
			}
			if i.Op == x86asm.CALL {
				calls = append(calls, place{offset - 1, false})
			}
		}
		for _, kind := range [][]place{instructions, calls} {
			if len(kind) > 0 {
				places = append(places, kind[random.IntN(len(kind))])
			}
		}
	}
	return places
}

// sameStep reports whether two rows lead to the same caller, or that it cannot be told from the rows alone.
// A register that is saved but not yet changed, or already restored, is rightly in two places.
func sameStep(got, want Row) (same, comparable bool) {
	if got.CFA.Kind != RegisterPlus || want.CFA.Kind != RegisterPlus || got.CFA.Register != want.CFA.Register {
		return false, false
	}
	for _, register := range savedRegisters {
		if got, want := got.Registers[register], want.Registers[register]; got != want &&
			(got.Kind != Unchanged && want.Kind != Unchanged || got.Kind == Undefined) {
			return false, true
		}
	}
	return got.CFA.Offset == want.CFA.Offset && got.Registers[rip] == want.Registers[rip], true
}

// Every function counts alike here, so the misses are mostly landing pads and the paths to abort.
func TestDerivedRowsAgreeWithCFI(t *testing.T) {
	const functions = 700
	for _, name := range []string{"libc.so.6", "libcrypto.so.3"} {
		stated, bare := openPath(t, library(t, name)), withoutCFI(t, library(t, name))
		var right, missing int
		var wrong []string
		for _, p := range samplePlaces(stated, functions) {
			want, err := stated.RowAt(p.site)
			if err != nil || want.Rule().Kind == RuleEnd {
				continue
			}
			got, err := bare.Derive(p.site, p.exact)
			switch same, comparable := sameStep(got, want); {
			case err != nil:
				missing++
			case same:
				right++
			case comparable:
				wrong = append(wrong, fmt.Sprintf("%#x: %v, want %v\n", p.site, got.Rule(), want.Rule()))
			}
		}
		total := right + len(wrong) + missing
		t.Logf("%s: %d right, %d wrong, %d not derived", name, right, len(wrong), missing)
		if total < functions || right*100 < total*94 || len(wrong)*100 > total {
			t.Errorf("%s: want 94%% right and at most 1%% wrong:\n%v", name, wrong)
		}
	}
}

func TestEndsInIndirectCall(t *testing.T) {
	for code, want := range map[string]bool{
		"\xe8\x00\x01\x00\x00":         false, // call rel32
		"\x41\xff\xd1":                 true,  // call *%r9
		"\xff\x50\x08":                 true,  // call *8(%rax)
		"\xff\x14\x24":                 true,  // call *(%rsp)
		"\xff\x15\x00\x01\x00\x00":     true,  // call *x(%rip)
		"\xff\x14\xc5\x00\x01\x00\x00": true,  // call *x(,%rax,8)
		"\xff\xe0":                     false, // jmp *%rax
		"\xff\xd0\x90":                 false,
		"\xff\x14":                     false,
		"":                             false,
	} {
		if got := endsInIndirectCall([]byte(code)); got != want {
			t.Errorf("endsInIndirectCall(%x) = %v", code, got)
		}
	}
}
