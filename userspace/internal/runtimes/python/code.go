package python

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxTextBytes is PYTHON_TEXT_BYTES. A longer name or path is cut there.
	maxTextBytes = 1024
	// copiedLineBytes is PYTHON_LINE_BYTES, which the kernel copies of a line table. maxLineBytes is what is read at all.
	copiedLineBytes, maxLineBytes = 8 << 10, 1 << 20
	// printedBytes is PYTHON_PRINTED_BYTES.
	printedBytes = 32
)

var (
	errGone = errors.New("the code object is gone")
	gilWait = stack.NewMarker("GIL wait")
)

// code is what a code object says about itself.
type code struct {
	runtimes.Function
	lines  []byte
	lineAt lineFormat
}

func (c *code) Bytes() int { return c.Function.Bytes() + len(c.lines) }

func (c *code) Locate(position uint32) *stack.Location {
	line := c.FirstLine
	if position > 0 {
		line = c.lineAt(c.lines, c.FirstLine, int(position-1))
	}
	return c.Function.Locate(uint32(max(line, 0)))
}

// ReadCode checks the print last, in case the object is freed while it is read.
func (b *build) ReadCode(in *runtimes.Instance, id source.CodeID) (runtimes.Code, error) {
	if id.Address == waitingForGIL {
		return runtimes.Fixed{Location: gilWait}, nil
	}
	r := runtimes.Reader{Memory: in.Memory}
	name, file := r.Word(id.Address+uint64(b.CodeName)), r.Word(id.Address+uint64(b.CodeFile))
	c := &code{lineAt: lineFormatOf(b.Minor)}
	c.Name, c.File, c.FirstLine = b.readText(&r, name), b.readText(&r, file), int(int32(r.Uint32(id.Address+uint64(b.CodeFirstLine))))
	c.lines = b.readLines(in.Memory, r.Word(id.Address+uint64(b.CodeLines)))
	// code.replace(co_name=…) leaves the qualified name as it was, and a traceback shows the new name. The plain name
	// is the field before the qualified one.
	if b.Minor >= 11 {
		plain := b.readText(&r, r.Word(id.Address+uint64(b.CodeName)-8))
		if len(c.Name) < maxTextBytes && !strings.HasSuffix("."+c.Name, "."+plain) {
			c.Name = plain
		}
	}
	if b.printOf(&r, id.Address) != id.Print || r.Err != nil {
		return nil, errors.Join(errGone, r.Err)
	}
	// From 3.13 on, making an object pushes a frame of the interpreter's own, whose file has its name.
	if name == file && c.Name == "__init__" {
		return runtimes.Fixed{}, nil
	}
	return c, nil
}

// readLines returns as much of a line table as can be had. Without it a frame still has its name.
func (b *build) readLines(memory runtimes.Memory, table uint64) []byte {
	r := runtimes.Reader{Memory: memory}
	size := r.Word(table + uint64(b.BytesLength))
	start := r.Fill(table+uint64(b.BytesHeader), make([]byte, min(size, copiedLineBytes)))
	if r.Err != nil {
		return nil
	}
	if size > copiedLineBytes {
		if lines := b.readLongLines(memory, table, size); bytes.HasPrefix(lines, start) {
			return lines
		}
	}
	return start
}

// readLongLines reads a table of which the kernel has copied only the start. It returns nil for one that has been freed
// since, as a module's is once it is imported. Its memory may then hold anything.
func (b *build) readLongLines(memory runtimes.Memory, table, size uint64) []byte {
	// The header comes with the rest, and so not from the copy. The second read shows that it was not freed during the first.
	first := make([]byte, uint64(b.BytesHeader)+min(size, maxLineBytes))
	second := make([]byte, len(first))
	if memory.Read(table, first) != nil || memory.Read(table, second) != nil || !bytes.Equal(first[b.BytesHeader:], second[b.BytesHeader:]) {
		return nil
	}
	hasOneCount := b.ObjectType == 8 // a free-threaded build has more before the type
	if word := binary.LittleEndian.Uint64; hasOneCount && word(second) == 0 || word(second[b.BytesLength:]) != size {
		return nil
	}
	return first[b.BytesHeader:]
}

// isCode knows the type by its sizes, which follow its name. The name is a constant, whose page a child of fork may
// not have touched, and the kernel's walk cannot fault it in.
func (b *build) isCode(r *runtimes.Reader, object uint64) bool {
	const instructionBytes = 2
	name := r.Word(object+uint64(b.ObjectType)) + uint64(b.TypeName)
	size, itemSize := r.Word(name+8), r.Word(name+16)
	return size == uint64(b.CodeInstructions) && (b.Minor < 11 && itemSize == 0 || b.Minor >= 11 && itemSize == instructionBytes)
}

// printOf tells a code object from the others that have had its address. From 3.12 on each has a number of its own.
// Before that, a function that is made in a loop can get the very addresses of the last one for itself and for its
// strings, so their text is part of the print.
func (b *build) printOf(r *runtimes.Reader, code uint64) uint32 {
	name, file := r.Word(code+uint64(b.CodeName)), r.Word(code+uint64(b.CodeFile))
	hash := runtimes.Mix(runtimes.Mix(name, file), r.Word(code+uint64(b.CodeLines))+uint64(r.Uint32(code+uint64(b.CodeFirstLine))))
	if b.CodeVersion != 0 {
		return uint32(runtimes.Mix(hash, uint64(r.Uint32(code+uint64(b.CodeVersion)))))
	}
	return uint32(runtimes.Mix(runtimes.Mix(hash, b.printOfText(r, name)), b.printOfText(r, file)))
}

// printOfText takes in a string's length and both its ends.
func (b *build) printOfText(r *runtimes.Reader, object uint64) uint64 {
	t := b.findText(r, object)
	hash := t.bytes
	mixIn := func(address, size uint64) {
		var piece [printedBytes]byte
		r.Fill(address, piece[:size])
		for i := 0; i < printedBytes; i += 8 {
			hash = runtimes.Mix(hash, binary.LittleEndian.Uint64(piece[i:]))
		}
	}
	if mixIn(t.address, min(t.bytes, printedBytes)); t.bytes > printedBytes {
		mixIn(t.address+t.bytes-printedBytes, printedBytes)
	}
	return hash
}

// text is where a string's characters are.
type text struct{ address, bytes, width uint64 }

func (b *build) findText(r *runtimes.Reader, object uint64) text {
	const widthMask, compact, ascii = 7, 1 << 3, 1 << 4
	state := uint64(r.Uint32(object+uint64(b.TextState))) >> b.TextKindBit
	t := text{address: object + uint64(b.WideTextHeader), width: state & widthMask}
	t.bytes = min(uint64(uint32(r.Word(object+uint64(b.TextLength))))*t.width, maxTextBytes)
	if state&compact == 0 {
		t.address = r.Word(t.address)
	} else if state&ascii != 0 {
		t.address = object + uint64(b.TextHeader)
	}
	return t
}

// readText decodes a string, which holds code points of one, two or four bytes each.
func (b *build) readText(r *runtimes.Reader, object uint64) string {
	t := b.findText(r, object)
	data := r.Fill(t.address, make([]byte, t.bytes))
	runes := make([]rune, 0, len(data))
	for ; t.width > 0 && uint64(len(data)) >= t.width; data = data[t.width:] {
		var point [4]byte
		copy(point[:], data[:t.width])
		runes = append(runes, rune(binary.LittleEndian.Uint32(point[:])))
	}
	return string(runes)
}
