package jitdump

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
)

func record(kind uint32, rest string, words ...uint64) []byte {
	data, _ := binary.Append(nil, le, slices.Concat([]uint64{uint64(prefixBytes+8*len(words)+len(rest))<<32 | uint64(kind), 0}, words))
	return append(data, rest...)
}

func row(address, line uint64, file string) string {
	return string(le.AppendUint64(le.AppendUint64(nil, address), line)) + file + "\x00"
}

var example = slices.Concat(
	[]byte(magic), make([]byte, headerBytes-len(magic)),
	record(debugInfo, row(0x1000, 7, "a.lua")+row(0x1010, 9, "\xff"), 0x1000, 2),
	record(codeLoad, "first\x00", 0, 0x1000, 0x1000, 0x20, 1),
	record(codeMove, "", 0, 0x2000, 0x1000, 0x2000, 0x20, 1),
	record(unwindingInfo, "\x00\x00\x00\x00", 4, 0, 0),
	record(codeLoad, "second\x00", 0, 0x1000, 0x1000, 0x8, 2),
)

func TestFileThatGrows(t *testing.T) {
	d := &dump{}
	for size := range len(example) + 1 {
		d.r = bytes.NewReader(example[:size])
		d.update()
	}
	var got []string
	for _, location := range d.locate([]uint64{0x1004, 0x2004, 0x2014, 0x2020}) {
		for _, line := range location.Lines {
			got = append(got, fmt.Sprint(line.Function, " ", line.File, ":", line.Line))
		}
	}
	if want := []string{"second :0", "first a.lua:7", "first a.lua:9"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzDump(f *testing.F) {
	f.Add(example)
	f.Fuzz(func(_ *testing.T, data []byte) {
		d := &dump{r: bytes.NewReader(data)}
		d.update()
		d.locate([]uint64{0, 0x1004, 0x2014, 1 << 63})
		if code, found := d.unwound(0x1004); found {
			_, _ = code.Tables.RowAt(code.Offset + 4)
		}
	})
}
