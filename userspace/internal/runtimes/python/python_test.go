package python

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/runtimestest"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "python_build", description{})
}

func TestLinesAreTheInterpreters(t *testing.T) {
	const script = `
import argparse, json, sys, types
def tables(code):
    yield {"Table": list(code.co_linetable), "First": code.co_firstlineno, "Lines": [p[0] or 0 for p in code.co_positions()]}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType): yield from tables(constant)
json.dump(list(tables(compile(open(argparse.__file__).read(), "", "exec"))), sys.stdout)`
	text, _ := testkit.Run(t, "/usr/bin/python3", "-c", script)
	var codes []struct {
		Table, Lines []int
		First        int
	}
	if err := json.Unmarshal([]byte(text), &codes); err != nil || len(codes) < 100 {
		t.Fatal(len(codes), err)
	}
	for _, code := range codes {
		var table []byte
		for _, b := range code.Table {
			table = append(table, byte(b))
		}
		for index, want := range code.Lines {
			if got := lineFromLocations(table, code.First, index); got != want {
				t.Fatalf("instruction %d of the code at line %d is on line %d, not %d", index, code.First, want, got)
			}
		}
	}
}

func TestCutTableGivesNoLinePastItsEnd(t *testing.T) {
	// Each instruction is on the line after the one before.
	table := slices.Repeat([]byte{2, 1}, copiedLineBytes)
	for _, c := range []struct{ bytes, index, want int }{
		{20, 4, 5}, {20, 500, 11}, {copiedLineBytes, 4000, 4001}, {copiedLineBytes, 5000, 0}, {len(table), 5000, 5001},
	} {
		if got := lineFromSteps(table[:c.bytes], 1, c.index); got != c.want {
			t.Errorf("%d bytes put instruction %d on line %d, not %d", c.bytes, c.index, got, c.want)
		}
	}
}

func FuzzBuiltins(f *testing.F) {
	f.Add([]byte{aName, aFunction, 1, 0, 0, 0, methodsSlot, dataStart})
	f.Fuzz(func(t *testing.T, data []byte) {
		// A byte from dataStart on points at a word.
		words := make([]uint64, len(data))
		for i, b := range data {
			if words[i] = uint64(b); b > dataStart {
				words[i] = dataStart + 8*uint64(b-dataStart)
			}
		}
		for function := range findBuiltins(fileOf(t, words)) {
			if function >= dataStart {
				t.Errorf("%#x is no code", function)
			}
		}
	})
}

// fuzzedBuild takes the offsets that the interpreter would state from a fuzzer's data. It returns nil if they are refused.
func fuzzedBuild(kind flavour, data []byte) (_ *build, table []byte) {
	table = make([]byte, tableBytes)
	for i := 0; i < len(data) && i < tableBytes/wordBytes; i++ {
		table[wordBytes*i] = data[i]
	}
	b := &build{description: description{Runtime: testkit.HeapStart, Minor: uint16(kind.minor), layout: layouts[kind].fixed}}
	if !fillStated(&b.layout, layouts[kind].stated, table) || !b.measure() {
		return nil, nil
	}
	return b, table
}

func FuzzChain(f *testing.F) {
	f.Add([]byte{1}, uint8(0))
	f.Add([]byte{3, 1, 0, 9, 184, 2, 5, 7, 1, 1, 33}, uint8(2))
	f.Add([]byte{1, 1, 1, 1, 192, 2, 1}, uint8(3))
	flavours := slices.SortedFunc(maps.Keys(layouts), func(a, b flavour) int { return a.minor - b.minor })
	f.Fuzz(func(t *testing.T, data []byte, nth uint8) {
		kind := flavours[int(nth)%len(flavours)]
		b, _ := fuzzedBuild(kind, data)
		if b == nil {
			return
		}
		runtimestest.RequireBoundedChain(t, b, data, &stack.Registers{FSBase: testkit.HeapStart}, maxSteps, maxTextBytes)
		for _, lineAt := range []lineFormat{lineFromSteps, lineFromRanges, lineFromLocations} {
			lineAt(data, 1, int(nth))
		}
	})
}
