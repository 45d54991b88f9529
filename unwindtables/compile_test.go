package unwindtables

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// randomRanges returns adjacent ranges of every density, with rules from a set of the given size.
func randomRanges(random *rand.Rand, count, rules int) (ranges []Range) {
	offset, longest, last := random.Uint64N(3*spanSize), uint64(1), Rule{}
	for len(ranges) < count {
		if random.IntN(count/8) == 0 {
			longest = []uint64{1, 3, 12, 300, 3 * spanSize}[random.IntN(5)]
		}
		var rule Rule
		if n := random.IntN(rules); n > 0 {
			rule = Rule{Kind: RuleSP, Offset: int32(8 * n), Saved: uint16(n)}
		}
		if end := offset + 1 + random.Uint64N(longest); rule != last {
			ranges, offset, last = append(ranges, Range{offset, end, rule}), end, rule
		}
	}
	return ranges
}

func TestTableHoldsWhatItWasGiven(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		ranges := randomRanges(random, []int{50, 5000, 150_000}[seed%3], []int{3, 40, 1 << 20, 1 << 20}[seed%4])
		end := ranges[len(ranges)-1].End
		e := newEncoder(ranges[0].Start, end, 0)
		for _, r := range ranges {
			if random.IntN(2) == 0 {
				e.startFunction()
			}
			e.set(r.Start, r.Rule)
		}
		table := e.finish(end)
		for _, r := range append(ranges, Range{Start: end, End: end + 5*spanSize}) {
			if first, last := table.Lookup(r.Start), table.Lookup(r.End-1); first != r.Rule || last != r.Rule {
				t.Fatalf("seed %d: got %v to %v, want %v", seed, first, last, r)
			}
		}
		if !slices.Equal(slices.Collect(table.Ranges()), slices.DeleteFunc(ranges, func(r Range) bool { return r.Rule == Rule{} })) {
			t.Fatalf("seed %d: the table lists other ranges", seed)
		}
	}
}

// A run that is shared must be written again once the leaves have moved too far from it.
func TestRunsAreSharedAcrossLargeTables(t *testing.T) {
	const rows, length = 200_000, 16
	rule := func(i uint64) Rule { return Rule{Kind: RuleSP, Offset: int32(8 + 8*i*(i%2))} }
	e := newEncoder(0, rows*length, 0)
	for i := range uint64(rows) {
		e.set(i*length, rule(i))
	}
	table := e.finish(rows * length)
	for i := range uint64(rows) {
		if got := table.Lookup(i * length); got != rule(i) {
			t.Fatalf("row %d is %v", i, got)
		}
	}
}

// Each push gives a new frame size, so no two rows of a function are alike.
func TestThreeMillionRows(t *testing.T) {
	const functions, rows = 10, 300_000
	source := testkit.TempFile(t, "rows.s", `
		.text
	code:	.skip 3000000, 0x50
		.section .eh_frame, "a"
	cie:	.long 20, 0; .byte 1; .asciz "zR"; .byte 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0
		.irp function, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
		.long 2f - 1f
	1:	.long . - cie, code + \function * 300000 - ., 300000; .byte 0
		.incbin "`+testkit.TempFile(t, "pushes", pushes(rows))+`"
		.p2align 3, 0
	2:
		.endr
	`)
	f := openPath(t, testkit.Build(t, "rows.so", "gcc", "-shared", "-nostdlib", source))
	table, start := compile(t, f), offsetsByName(t, f)["code"]
	for i := range uint64(functions * rows) {
		if got := table.Lookup(start + i); got != (Rule{Kind: RuleSP, Offset: int32(8 + 8*(i%rows))}) {
			t.Fatalf("row %d is %v", i, got)
		}
	}
	if got := ruleAt(f, start+functions*rows-1); got.Offset != 8*rows {
		t.Errorf("the last row is %v", got)
	}
}

func pushes(rows uint64) string {
	var code []byte
	for i := range rows - 1 {
		code = binary.AppendUvarint(append(code, cfaAdvance+1, cfaDefineOffset), 16+8*i)
	}
	return string(code)
}

func TestTableOfLibLLVMIsSmall(t *testing.T) {
	f := openPath(t, library(t, "libLLVM-16.so.1"))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	size := len(compile(t, f).Bytes())
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; size > 2_000_000 || size < 500_000 || allocated > 5<<20 {
		t.Errorf("a table of %d bytes, with %d allocated", size, allocated)
	}
}

func TestGoAndItsCParts(t *testing.T) {
	source := testkit.TempFile(t, "main.go", `package main
		// __attribute__((noinline)) int in_c(void) { return 1; }
		import "C"
		func main() { println(C.in_c()) }`)
	f := openPath(t, testkit.BuildGo(t, "go", "cgo", source))
	requireRules(t, f, offsetsByName(t, f), map[string]string{
		"in_c":                "standard cfa=rsp+8",
		"main.main":           "standard cfa=rsp+8 rbx=lost r13=lost r15=lost",
		"runtime.goexit.abi0": "end",
	})
	requireTableAgrees(t, f, compile(t, f), 20_000)
}

// requireTableAgrees compares the table with RowAt at the edges of its first ranges.
func requireTableAgrees(t *testing.T, f *File, table *Table, ranges int) {
	for r := range table.Ranges() {
		for _, offset := range []uint64{r.Start, r.End - 1, r.End} {
			if got, want := table.Lookup(offset), ruleAt(f, offset); got != want {
				t.Fatalf("at %#x the table has %v, and the row is %v", offset, got, want)
			}
		}
		if ranges--; ranges == 0 {
			return
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	f := openPath(b, library(b, "libLLVM-16.so.1"))
	b.ReportAllocs()
	for b.Loop() {
		b.ReportMetric(float64(len(compile(b, f).Bytes())), "table-bytes")
	}
}
