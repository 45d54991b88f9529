package v8

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "v8_build", description{})
}

func units(text string) []uint16 { return utf16.Encode([]rune(text)) }

func TestMembers(t *testing.T) {
	for text, want := range map[string]string{
		"class A { f() { g(); } static async *h(x = k()) {} }":                    "A A",
		"const B = class extends mix(A) { f() { return class { g() {} }; } }":     "B",
		"class A { f() { class Ω { g() {} } } h() {} }; ({ i() {} })":             "A Ω A",
		"x = { class: 1, f() {} }; y.class\n{ g() }":                              "",
		"class A { f() { return /[/}]/.test(`}${ { a: '}' }.a }`) / 2 } g() {} }": "A A",
		"#!/bin/node '\n// class Z {\n/* } */ class A { f() { i++ / 2; } }":       "A",
		"class A { f() { if (x) /}/.test(y); } }":                                 "",
	} {
		var got []string
		for _, m := range findMembers(units(text)) {
			got = append(got, m.class.name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q has members of %q, want %q", text, got, want)
		}
	}
}

const minified = `{"version": 3, "sourceRoot": "../src", "sources": ["a.ts"], "names": ["tally"], "mappings": "AAAA,SAESA;A"}`

func TestSourceMapMustBeBesideItsScript(t *testing.T) {
	for link, want := range map[string]string{
		"a.js.map": "/app/out/a.js.map", "maps/a%20b.map": "/app/out/maps/a b.map",
		"../a.map": "", "%2e%2e/a.map": "", "/etc/a.map": "", "file:///etc/a.map": "", "http://example.com/a.map": "",
	} {
		opened, text := "", units("function t(){}\n//# sourceMappingURL="+link+"\r\n")
		m := readSourceMap(text, "/app/out/a.js", func(path string, _ int64) ([]byte, error) {
			opened = path
			return []byte(minified), nil
		})
		if opened != want || (m == nil) != (want == "") {
			t.Errorf("%s has opened %q, want %q", link, opened, want)
		}
	}
}

func TestSourceMapUndoesAMinifier(t *testing.T) {
	s := &script{file: "/app/out/a.js", lineStarts: []int32{0}, sourceMap: parseSourceMap([]byte("\ufeff"+minified), "/app/out")}
	if line := s.define("t", "", len("function t")).line; line.Function != "tally (a.ts)" || line.File != "/app/src/a.ts" || line.StartLine != 3 {
		t.Errorf("got %+v", line)
	}
}

func FuzzSource(f *testing.F) {
	f.Add("class A { f() { return `${/}/}` } }\n//# sourceMappingURL=a", []byte(minified))
	f.Fuzz(func(_ *testing.T, text string, data []byte) {
		source := units(text)
		s := &script{lineStarts: lineStartsOf(source), members: findMembers(source)}
		s.sourceMap = readSourceMap(source, "/a.js", func(string, int64) ([]byte, error) { return data, nil })
		for offset := -1; offset <= min(len(source)+1, 200); offset++ {
			s.define("f", "", offset)
		}
		table := positionTable{bytes: data}
		(&optimised{inlinings: []byte(text), outer: new(definition), inlined: []*definition{{}, {}}, positions: table}).Locate(uint32(len(text)))
		callsOf(data, exitsOf([]byte(text)))
		baselineTable{data, []byte(text), data}.bytecodeAt(len(text))
	})
}

// damaged is memory in which every word is one of the fuzzer's bytes. An odd byte points at another word, one that
// four divides is a small integer, and any other is a type or a length.
type damaged []byte

const damagedStart = 1 << 20

func (d damaged) Read(address uint64, into []byte) error {
	if len(d) == 0 || address-damagedStart > 1<<16 {
		return errors.New("not mapped")
	}
	for i := range into {
		at := address - damagedStart + uint64(i)
		value := uint64(d[at/word%uint64(len(d))])
		if value%2 == 1 {
			value = damagedStart + value/2*word + 1
		} else if value%4 == 0 {
			value = value / 4 << 32
		} else {
			value <<= 32
		}
		into[i] = binary.LittleEndian.AppendUint64(make([]byte, 0, word), value)[at%word]
	}
	return nil
}

func FuzzHeap(f *testing.F) {
	b := &build{description: description{
		StreamType: 130, CodeType: 134, SharedType: 138, ScriptType: 142, ScopeType: 146, BytecodeType: 150, StreamHeader: 32, StreamCode: 8,
		CodeFlags: 20, CodeSize: 28, CodeData: 8, CodePositions: 32, DeoptCount: 8, DeoptLiterals: 16, DeoptShared: 24, DeoptInlinings: 32,
		SharedName: 16, SharedScript: 24, BytecodePositions: 16, BytecodeHeader: 24, ScopeVariables: 32,
	}, bytecodeSizes: func() []byte { return []byte{1, 1, 1} }}
	f.Add(slices.Concat([]byte{9, 1, 13, 21, 1, 138, 17, 12, 1, 32, 41, 13, 13}, make([]byte, 7), []byte{1, 142}))
	f.Fuzz(func(_ *testing.T, data []byte) {
		in := &runtimes.Instance{Build: b, Memory: damaged(data), Codes: new(runtimes.Codes), ReadFile: func(string, int64) ([]byte, error) {
			return nil, os.ErrNotExist
		}}
		h := b.heap(in.Memory)
		in.Locate(h.openShared(damagedStart + 1).at(inBaseline | 9))
		in.Locate(h.apart().openCode(damagedStart).at(damagedStart + 40))
		in.Locate(source.ScriptFrame{CodeID: source.CodeID{Address: uint64(len(data))}})
		h.apart().findCode(damagedStart + 100)
	})
}

// flat is memory from damagedStart on.
type flat []byte

func (f flat) Read(address uint64, into []byte) error {
	if at := address - damagedStart; at > uint64(len(f)) || copy(into, f[at:]) < len(into) {
		return errors.New("not mapped")
	}
	return nil
}

func TestOneCodeReadsBoundedSources(t *testing.T) {
	const scripts, scriptBytes, stringMap, file, text, first = 8, 128, 0, 32, 64, 256
	memory := make(flat, first+scripts*scriptBytes)
	point := func(at, to int) { binary.LittleEndian.PutUint64(memory[at:], uint64(damagedStart+to+1)) }
	memory[stringMap+mapType] = oneByte
	for at, content := range map[int]string{file: "/a.js", text: "//# sourceMappingURL=a.map"} {
		point(at, stringMap)
		memory[at+stringLength] = byte(copy(memory[at+elements:], content))
	}
	opened, large := 0, bytes.Repeat([]byte("x"), maxSourceMapBytes)
	in := &runtimes.Instance{Memory: memory, Codes: new(runtimes.Codes), ReadFile: func(string, int64) ([]byte, error) {
		opened++
		return large, nil
	}}
	h := new(build).heap(memory)
	for at := first; at < len(memory); at += scriptBytes {
		point(at+scriptName, file)
		point(at+scriptSource, text)
		if s := h.apart().readScript(in, uint64(damagedStart+at+1)); s.file != "/a.js" {
			t.Fatalf("a script of the file %q", s.file)
		}
	}
	if opened != maxAllSources/maxSourceMapBytes {
		t.Errorf("%d of the largest source maps were read", opened)
	}
}

// unmapped is a walk in which nothing can be read.
type unmapped struct{ runtimes.Walk }

func (unmapped) Read(uint64, []byte) error      { return errors.New("not mapped") }
func (unmapped) ReadFailure(error) stack.Reason { return "" }

// The distance from such a stack pointer up to the frame pointer wraps round, and looks small.
func TestStackPointerAtTheEndOfMemory(t *testing.T) {
	current := stack.Frame{SP: 1<<64 - word}
	current.Registers.Set(stack.RBP, 6*word)
	if _, failure := (&stepper{Walk: unmapped{}}).loadFrame(&current); failure != stack.BadScriptStack {
		t.Errorf("got %q", failure)
	}
}
