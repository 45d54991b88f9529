package aggregate

import (
	"encoding/binary"
	"strings"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// packed is a list of locations in a third of the memory that they take as they are. It keeps no profile's names alive.
type packed struct {
	// Each record is the number of an object plus one, an address, and names whose strings are numbers too.
	records []byte
	kinds   []stack.Kind
	objects numbering[stack.Object]
	texts   numbering[string]
}

func (p *packed) add(location *stack.Location) {
	var object uint64
	if location.Object != nil {
		number, _ := p.objects.number(*location.Object)
		object = uint64(number) + 1
	}
	p.records = binary.AppendUvarint(binary.AppendUvarint(p.records, object), location.Address)
	p.records, p.kinds = stacktable.AppendNames(p.records, location, p.appendText), append(p.kinds, location.Kind)
}

func (p *packed) appendText(record []byte, text string) []byte {
	if text == "" {
		return append(record, 0)
	}
	number, added := p.texts.number(text)
	if added {
		p.texts.keys[number] = strings.Clone(text)
	}
	return binary.AppendUvarint(record, uint64(number)+1)
}

func (p *packed) readText(c *cursor.Cursor) string {
	if number := c.ULEB(); number != 0 {
		return p.texts.keys[number-1]
	}
	return ""
}

func (p *packed) unpack() []*stack.Location {
	list, c := make([]*stack.Location, len(p.kinds)), &cursor.Cursor{Data: p.records}
	for i := range list {
		list[i] = new(stack.Location)
		if object := c.ULEB(); object != 0 {
			list[i].Object = &p.objects.keys[object-1]
		}
		list[i].Address = c.ULEB()
		stacktable.ReadNames(c, list[i], p.readText)
	}
	return list
}
