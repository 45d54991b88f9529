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

// sparse is a file that begins with some bytes and goes on with a hole. It counts what is read of it.
type sparse struct {
	start      []byte
	size, read int64
}

func (s *sparse) ReadAt(into []byte, offset int64) (int, error) {
	into = into[:max(0, min(int64(len(into)), s.size-offset))]
	clear(into)
	copy(into, s.start[min(offset, int64(len(s.start))):])
	s.read += int64(len(into))
	return len(into), nil
}

func TestLongRecordIsNotRead(t *testing.T) {
	const size = 1 << 30
	long := record(codeLoad, "long\x00", 0, 0x3000, 0x3000, 0x20, 3)
	le.PutUint32(long[sizeAt:], size)
	// So many records come before it that some lie across two reads.
	before := slices.Concat(example, bytes.Repeat(record(codeLoad, "filler\x00", 0, 0x4000, 0x4000, 8, 2), 5000))
	file := &sparse{start: slices.Concat(before, long), size: int64(len(before)) + size - 1}
	d := &dump{r: file}
	for _, want := range []int{0, 1} {
		d.update()
		if got := d.locate([]uint64{0x3004})[0].Lines; len(got) != want || len(d.entries) != 5003+want || file.read > 1<<20 {
			t.Fatalf("%d entries and the lines %v, after %d bytes", len(d.entries), got, file.read)
		}
		file.size++
	}
}
