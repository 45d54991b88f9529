package unwindtables

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
)

const (
	testSection, testText, testData, testSlot = 0x1000, 0x2000, 0x3000, 0x3500
	testFunction                              = 0x4000
	// Alignment factors of 1 and -8, and the return address in column 16.
	testFactors = "\x01\x78\x10"
	// The CFA is rsp+8, and the return address is below it.
	testInitial = "\x0c\x07\x08\x90\x01"
)

func little(value uint64, size int) string {
	return string(binary.LittleEndian.AppendUint64(nil, value)[:size])
}

func sized(body string) string { return little(uint64(len(body)), 4) + body }

func framesOf(data []byte, debug bool) *frames {
	s := newSection(bytes.NewReader(data), uint64(len(data)), testSection, bases{testText, testData, func(address uint64) (uint64, bool) {
		return testFunction, address == testSlot
	}})
	s.debug = debug
	return newFrames(s)
}

// cfaOffsets lists the rows of the test function.
func cfaOffsets(f *frames) (string, error) {
	found, err := f.locate(testFunction)
	if err != nil || !found.covered {
		return "", errors.Join(err, ErrNoRow)
	}
	var text string
	err = f.rows(testFunction, func(row *Row) bool {
		text += fmt.Sprintf("%x-%x:%d ", row.Start, row.End, row.CFA.Offset)
		return true
	})
	return text, err
}

// ehFrameOf joins a CIE and an FDE. The FDE's first field lies at the address that is passed to fde.
func ehFrameOf(cie string, fde func(here uint64) string) []byte {
	first := sized("\x00\x00\x00\x00" + cie)
	return []byte(first + sized(little(uint64(len(first)+4), 4)+fde(testSection+uint64(len(first))+8)))
}

const (
	twoRows     = "\x44\x0e\x10"
	wantTwoRows = "4000-4004:8 4004-4020:16 "
)

func TestPointerEncodings(t *testing.T) {
	for encoding, pointers := range map[byte]func(here uint64) string{
		0x00: func(uint64) string { return little(testFunction, 8) + little(32, 8) },
		0x01: func(uint64) string { return "\x80\x80\x01\x20" },
		0x02: func(uint64) string { return little(testFunction, 2) + little(32, 2) },
		0x03: func(uint64) string { return little(testFunction, 4) + little(32, 4) },
		0x04: func(uint64) string { return little(testFunction, 8) + little(32, 8) },
		0x1a: func(here uint64) string { return little(testFunction-here, 2) + little(32, 2) },
		0x1b: func(here uint64) string { return little(testFunction-here, 4) + little(32, 4) },
		0x1c: func(here uint64) string { return little(testFunction-here, 8) + little(32, 8) },
		0x23: func(uint64) string { return little(testFunction-testText, 4) + little(32, 4) },
		0x39: func(uint64) string { return "\x80\x20\x20" },
		0x50: func(here uint64) string { return little(0, int(-here%8)) + little(testFunction, 8) + little(32, 8) },
		0x9b: func(here uint64) string { return little(testSlot-here, 4) + little(32, 4) },
	} {
		data := ehFrameOf("\x01zR\x00"+testFactors+"\x01"+little(uint64(encoding), 1)+testInitial,
			func(here uint64) string { return pointers(here) + "\x00" + twoRows })
		if got, err := cfaOffsets(framesOf(data, false)); got != wantTwoRows || err != nil {
			t.Errorf("encoding %#x: got %q, %v", encoding, got, err)
		}
	}
}

func TestRecordForms(t *testing.T) {
	whole, short := little(testFunction, 8)+little(32, 8), little(testFunction, 4)+little(32, 4)
	plain := "\x01\x00" + testFactors
	for name, form := range map[string]struct{ cie, fde, want string }{
		"no augmentation":    {plain, whole + twoRows, wantTwoRows},
		"eh":                 {"\x01eh\x00" + little(7, 8) + testFactors, whole + twoRows, wantTwoRows},
		"personality":        {"\x01zPLRS\x00" + testFactors + "\x07\x9b\x01\x02\x03\x04\x1b\x03", short + "\x04\xff\xff\xff\xff" + twoRows, wantTwoRows},
		"unknown letter":     {"\x01zRX\x00" + testFactors + "\x03\x03\xff\xff", short + "\x00" + twoRows, wantTwoRows},
		"code alignment":     {"\x01\x00\x04\x78\x10", whole + "\x41\x0e\x10", wantTwoRows},
		"set location":       {plain, whole + "\x01" + little(testFunction+4, 8) + "\x0e\x10", wantTwoRows},
		"long advances":      {plain, whole + "\x02\x01\x03\x01\x00\x04\x01\x00\x00\x00\x1d" + little(1, 8), "4000-4001:8 4001-4002:8 4002-4003:8 4003-4004:8 4004-4020:8 "},
		"advance beyond end": {plain, whole + "\x7f\x0e\x10", "4000-4020:8 "},
		"moving back":        {plain, whole + "\x44\x01" + little(testFunction, 8), ""},
		"nothing to restore": {plain, whole + "\x0b", ""},
		"cut instruction":    {plain, whole + "\x0c\x07", ""},
		"endless string":     {"\x01zzzzzzzzzzzz", whole, ""},
		"unsized letter":     {"\x01X\x00" + testFactors, whole, ""},
		"future version":     {"\x09\x00" + testFactors, whole, ""},
	} {
		got, err := cfaOffsets(framesOf(ehFrameOf(form.cie+testInitial, func(uint64) string { return form.fde }), false))
		if form.want == "" && err == nil || form.want != "" && (got != form.want || err != nil) {
			t.Errorf("%s: got %q, %v, want %q", name, got, err, form.want)
		}
	}
}

func TestDebugFrameOf64BitDWARF(t *testing.T) {
	long := func(body string) string { return "\xff\xff\xff\xff" + little(uint64(len(body)), 8) + body }
	data := long(little(^uint64(0), 8)+"\x04\x00\x08\x00"+testFactors+testInitial) + sized("") +
		long(little(0, 8)+little(testFunction, 8)+little(32, 8)+twoRows)
	if got, err := cfaOffsets(framesOf([]byte(data), true)); got != wantTwoRows || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
