package stacktable

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/userspace/stack"
)

// leastLineBytes is that of a line whose fields are all empty.
const leastLineBytes = 7

func textsOf(l *stack.Line) [4]*string {
	return [...]*string{&l.Function, &l.SystemName, &l.Package, &l.File}
}

func numbersOf(l *stack.Line) [3]*int { return [...]*int{&l.Line, &l.Column, &l.StartLine} }

// AppendNames appends all of a location but its object and its address. appendText gives each string at least a byte.
func AppendNames(data []byte, l *stack.Location, appendText func([]byte, string) []byte) []byte {
	var approximate byte
	if l.Approximate {
		approximate = 1
	}
	data = append(data, byte(l.Kind), approximate)
	data = binary.AppendUvarint(binary.AppendUvarint(data, l.FunctionStart), l.FunctionEnd)
	data = binary.AppendUvarint(data, uint64(len(l.Lines)))
	for i := range l.Lines {
		for _, text := range textsOf(&l.Lines[i]) {
			data = appendText(data, *text)
		}
		for _, number := range numbersOf(&l.Lines[i]) {
			data = binary.AppendUvarint(data, uint64(*number))
		}
	}
	return data
}

// ReadNames undoes AppendNames. If the data is no such thing, the cursor fails.
func ReadNames(c *cursor.Cursor, l *stack.Location, readText func(*cursor.Cursor) string) {
	l.Kind, l.Approximate, l.FunctionStart, l.FunctionEnd = stack.Kind(c.Byte()), c.Byte() != 0, c.ULEB(), c.ULEB()
	count := c.ULEB()
	if l.Lines = nil; count > uint64(len(c.Rest())/leastLineBytes) {
		c.Fail()
	} else if count > 0 {
		l.Lines = make([]stack.Line, count)
	}
	for i := range l.Lines {
		for _, text := range textsOf(&l.Lines[i]) {
			*text = readText(c)
		}
		for _, number := range numbersOf(&l.Lines[i]) {
			*number = int(c.ULEB())
		}
	}
}
