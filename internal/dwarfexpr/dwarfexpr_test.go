package dwarfexpr

import (
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"testing"
)

var errNoMemory = errors.New("no memory there")

const typeChar, typeUnsigned, typeDouble, typeFloat = 1, 2, 3, 4

// testContext has n*0x100 in register n, but 2.5 in xmm0, and in memory the low byte of each address.
var testContext = Context{
	Register: func(number uint64) (uint64, error) {
		if number == 17 {
			return math.Float64bits(2.5), nil
		}
		return number << 8, nil
	},
	Memory: func(address uint64, into []byte) error {
		if address == 0 {
			return errNoMemory
		}
		for i := range into {
			into[i] = byte(address) + byte(i)
		}
		return nil
	},
	FrameBase:  func() (uint64, error) { return 0x7000, nil },
	CFA:        func() (uint64, error) { return 0x8000, nil },
	EntryValue: func(expression []byte) (uint64, error) { return uint64(expression[0]), nil },
	TLS:        func(offset uint64) (uint64, error) { return 0x9000 + offset, nil },
	Indexed:    func(index uint64) (uint64, error) { return 0x40 * index, nil },
	BaseType: func(offset uint64) (Type, error) {
		return map[uint64]Type{
			typeChar: {Size: 1, Signed: true}, typeUnsigned: {Size: 4},
			typeDouble: {Size: 8, Float: true}, typeFloat: {Size: 4, Float: true},
		}[offset], nil
	},
	Bias: 0x10000,
}

var values = []struct {
	name, code string
	want       int64
}{
	{"constants", "\x08\xff\x09\xff\x22\x0b\x00\x80\x22\x10\x80\x01\x22\x11\x7e\x22", 255 - 1 - 32768 + 128 - 2},
	{"address", "\x03\x10\x00\x00\x00\x00\x00\x00\x00", 0x10010},
	{"indexed", "\xa1\x02\xa2\x01\x22", 0x10080 + 0x40},
	{"thread-local", "\x03\x10\x00\x00\x00\x00\x00\x00\x00\xe0", 0x9010},
	{"registers", "\x77\x78\x92\x03\x01\x1c", 0x700 - 8 - 0x301},
	{"a register by name", "\x56", 0x600},
	{"frame base and CFA", "\x9c\x91\x70\x1c", 0x1010},
	{"load", "\x31\x06", 0x0807060504030201},
	{"short load", "\x31\x94\x02", 0x0201},
	{"entry value", "\xa3\x01\x55\x23\x01\x9f", 0x56},
	{"rotate", "\x31\x32\x33\x17\x1c\x1e", 3 * (1 - 2)},
	{"over, swap and pick", "\x35\x32\x14\x16\x1c\x15\x01\x1e", 15},
	{"signed division", "\x09\xf9\x32\x1b", -3},
	{"unsigned remainder", "\x09\xff\x3a\x1d", 5},
	{"shifts", "\x09\xf0\x32\x26\x31\x24\x09\xff\x08\x3f\x25\x22", -7},
	{"signed comparison", "\x09\xff\x31\x2d", 1},
	{"bits", "\x3c\x3a\x1a\x31\x21\x33\x27\x20\x19", 11},
	{"factorial in a loop", "\x31\x35\x12\x17\x1e\x16\x31\x1c\x12\x28\xf6\xff\x13", 120},
	{"narrow signed", "\x08\xf0\xa8\x01\xa8\x00", -16},
	{"unsigned wrap", "\xa4\x02\x04\xff\xff\xff\xff\x23\x03", 2},
	{"float arithmetic", "\xa5\x11\x03\x12\x1e\xa8\x04\x1f\xa8\x01", -6},
	{"reinterpret", "\xa5\x11\x03\xa9\x00", int64(math.Float64bits(2.5))},
}

func TestValue(t *testing.T) {
	for _, v := range values {
		if got, err := Value([]byte(v.code), &testContext); int64(got) != v.want || err != nil {
			t.Errorf("%s: got %d, %v, want %d", v.name, int64(got), err, v.want)
		}
	}
	if got, err := Value([]byte{opMinus}, &Context{}, 7, 2); got != 5 || err != nil {
		t.Errorf("with an initial stack: got %d, %v", got, err)
	}
}

func TestFaults(t *testing.T) {
	for name, code := range map[string]string{
		"empty": "", "underflow": "\x31\x22", "endless loop": "\x2f\xfd\xff", "overflow": "\x31\x2f\xfc\xff",
		"division by zero": "\x31\x30\x1b", "branch out": "\x2f\x10\x00", "cut operand": "\x0c\x01", "unknown": "\x01",
		"wide load": "\x31\x94\x09", "unknown type": "\x31\xa8\x09",
	} {
		if got, err := Value([]byte(code), &testContext); err == nil {
			t.Errorf("%s: got %d", name, got)
		}
	}
	if _, err := Value([]byte("\x30\x06"), &testContext); !errors.Is(err, errNoMemory) {
		t.Errorf("a hook's error became %v", err)
	}
	for _, code := range []string{"\x77\x00", "\x31\x06", "\x9c", "\xa3\x01\x55", "\x31\xa8\x03"} {
		if _, err := Value([]byte(code), &Context{}); !errors.Is(err, ErrUnavailable) {
			t.Errorf("%x with no hooks: %v", code, err)
		}
	}
}

func TestLocate(t *testing.T) {
	for code, want := range map[string][]Piece{
		"":                         {{Place: Nowhere}},
		"\x91\x08":                 {{Place: InMemory, Address: 0x7008}},
		"\x90\x11":                 {{Place: InRegister, Register: 17}},
		"\x9e\x02\xaa\xbb":         {{Place: InBytes, Bytes: []byte{0xaa, 0xbb}}},
		"\xa0\x34\x12\x00\x00\x04": {{Place: ImplicitPointer, Address: 0x1234, Offset: 4}},
		"\x53\x93\x08\x93\x04\x37\x9f\x9d\x03\x01\x9c\x93\x01": {
			{Place: InRegister, Register: 3, Bits: 64},
			{Place: Nowhere, Bits: 32},
			{Place: InBytes, Bytes: binary.LittleEndian.AppendUint64(nil, 7), Bits: 3, BitOffset: 1},
			{Place: InMemory, Address: 0x8000, Bits: 8},
		},
	} {
		if got, err := locate([]byte(code), &testContext); !reflect.DeepEqual(got, want) || err != nil {
			t.Errorf("%x: got %+v, %v, want %+v", code, got, err, want)
		}
	}
}

func FuzzEvaluate(f *testing.F) {
	for _, v := range values {
		f.Add([]byte(v.code))
	}
	context := testContext
	context.EntryValue = func(expression []byte) (uint64, error) { return uint64(len(expression)), nil }
	f.Fuzz(func(t *testing.T, code []byte) {
		_, _ = Value(code, &Context{}, 1)
		if pieces, err := locate(code, &context); err == nil && (len(pieces) == 0 || len(pieces) > maxPieces) {
			t.Fatalf("%d pieces", len(pieces))
		}
	})
}
