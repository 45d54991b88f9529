package unwindtables

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/stackweave/stackweave/internal/cursor"
)

// Pointer encodings: a format in the low nibble, and what it is relative to above that.
const (
	encodingAbsolute = 0x00
	encodingULEB     = 0x01
	encodingUnsigned = 0x02 // to 0x04: 2, 4 and 8 bytes
	encodingWord     = 0x08
	encodingSLEB     = 0x09
	encodingSigned   = 0x0a // to 0x0c

	encodingPCRelative       = 0x10
	encodingTextRelative     = 0x20
	encodingDataRelative     = 0x30
	encodingFunctionRelative = 0x40
	encodingAligned          = 0x50
	encodingIndirect         = 0x80
	encodingOmitted          = 0xff
)

// errMalformed marks a fault in one record, which costs only the code that it describes.
var errMalformed = errors.New("malformed call frame information")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errMalformed, fmt.Sprintf(format, args...))
}

// fields reads the fields of a record, and knows the address of its first byte.
type fields struct {
	cursor.Cursor
	address uint64
	fault   error
}

func (f *fields) err() error {
	if f.fault == nil && f.Err() != nil {
		return malformed("record at %#x is cut short", f.address)
	}
	return f.fault
}

// bases holds what pointers can be relative to, and the means to follow an indirect one.
type bases struct {
	text, data uint64
	load       func(address uint64) (uint64, bool)
}

// number reads a value in an encoding's format, and applies no base.
func (f *fields) number(encoding byte) uint64 {
	if encoding&0x70 == encodingAligned {
		f.Bytes(-(f.address + uint64(f.Position)) % 8)
	}
	switch format := encoding & 0x0f; format {
	case encodingSigned, encodingSigned + 1, encodingSigned + 2:
		return uint64(f.Signed(2 << (format - encodingSigned)))
	case encodingUnsigned, encodingUnsigned + 1, encodingUnsigned + 2:
		return f.Unsigned(2 << (format - encodingUnsigned))
	case encodingAbsolute, encodingWord:
		return f.Unsigned(8)
	case encodingULEB:
		return f.ULEB()
	case encodingSLEB:
		return uint64(f.SLEB())
	}
	f.fault = malformed("pointer encoding %#x", encoding)
	return 0
}

func (f *fields) pointer(encoding byte, bases *bases, function uint64) uint64 {
	here := f.address + uint64(f.Position)
	value := f.number(encoding)
	switch encoding & 0x70 {
	case encodingAbsolute, encodingAligned:
	case encodingPCRelative:
		value += here
	case encodingTextRelative:
		value += bases.text
	case encodingDataRelative:
		value += bases.data
	case encodingFunctionRelative:
		value += function
	default:
		f.fault = malformed("pointer encoding %#x", encoding)
	}
	if encoding&encodingIndirect == 0 {
		return value
	}
	value, ok := bases.load(value)
	if !ok {
		f.fault = malformed("indirect pointer at %#x leads out of the file", here)
	}
	return value
}

// cie is a common information entry, with its initial instructions already run.
type cie struct {
	codeAlignment uint64
	dataAlignment int64
	returnColumn  uint64
	encoding      byte
	segmentSize   byte
	// hasData says that each FDE has augmentation data, and plain is what isPlain found.
	hasData bool
	plain   bool
	initial Row
	section *section
}

// fde is a frame description entry. Its instructions are valid until the next record is read.
type fde struct {
	start, end   uint64
	cie          *cie
	instructions fields
}

// parseCIE parses what follows a CIE's id.
func parseCIE(f fields, section *section) (*cie, error) {
	c := &cie{section: section}
	version := f.Byte()
	if version != 1 && version != 3 && version != 4 {
		return nil, malformed("CIE version %d", version)
	}
	augmentation, hasEHData := bytes.CutPrefix(f.Text(), []byte("eh"))
	if hasEHData {
		f.Bytes(8)
	}
	if version == 4 {
		if size := f.Byte(); size != 8 {
			return nil, malformed("addresses of %d bytes", size)
		}
		c.segmentSize = f.Byte()
	}
	c.codeAlignment, c.dataAlignment = f.ULEB(), f.SLEB()
	if version == 1 {
		c.returnColumn = uint64(f.Byte())
	} else {
		c.returnColumn = f.ULEB()
	}
	if c.returnColumn < rip {
		c.initial.Registers[rip] = Recipe{Kind: RegisterPlus, Register: uint8(c.returnColumn)}
	}
	c.augment(&f, augmentation)
	if err := f.err(); err != nil {
		return nil, err
	}
	var p program
	p.start(&fde{end: ^uint64(0), cie: c, instructions: f})
	for p.code.More() && p.code.fault == nil {
		p.step()
	}
	c.initial = p.row
	return c, p.code.err()
}

func (c *cie) augment(f *fields, augmentation []byte) {
	end := 0
	if augmentation, c.hasData = bytes.CutPrefix(augmentation, []byte("z")); c.hasData {
		data := f.Bytes(f.ULEB())
		end, f.Position = f.Position, f.Position-len(data)
	}
letters:
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			c.encoding = f.Byte()
		case 'L':
			f.Byte()
		case 'P':
			if encoding := f.Byte(); encoding != encodingOmitted {
				f.number(encoding)
			}
		case 'S':
			c.initial.Signal = true
		case 'B', 'G':
		default:
			// Only a stated length gets past data of unknown shape.
			if !c.hasData {
				f.fault = malformed("augmentation %q", letter)
			}
			break letters
		}
	}
	if c.hasData {
		f.Position = end
	}
}

// parse parses what follows an FDE's CIE pointer.
func (d *fde) parse(f fields, c *cie) error {
	f.Bytes(uint64(c.segmentSize))
	d.start = f.pointer(c.encoding, &c.section.bases, 0)
	d.end = d.start + f.number(c.encoding&0x0f)
	if c.hasData {
		f.Bytes(f.ULEB())
	}
	if d.end < d.start {
		d.end = d.start
	}
	d.cie, d.instructions = c, f
	return f.err()
}

// describesHaskell reports whether GHC wrote the FDE for the Haskell stack, which rbp points into and which has the
// return address at its CFA. Such a row would lead the native walk astray.
func (d *fde) describesHaskell() bool {
	initial := &d.cie.initial
	return initial.CFA.Register == rbp && initial.CFA.Offset == 0 && initial.Registers[rip] == Recipe{Kind: AtCFA}
}

// describesStgRun reports whether the FDE is that of GHC's StgRun, which is right for three of its instructions.
// It is known by "return address at CFA+16432, rsp by an expression".
func (d *fde) describesStgRun() bool {
	code := d.instructions.Rest()
	return len(code) >= 32 && len(code) < 64 && bytes.Contains(code, []byte("\x11\x10\xfa\x6f\x16\x07"))
}
