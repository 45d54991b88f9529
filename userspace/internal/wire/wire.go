// Package wire writes and reads protocol buffers field by field. Generated code would cost start-up time and, for a
// million stacks, a second copy of the profile.
package wire

import (
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// Message is an encoded message. Methods that append a scalar leave out a zero, as proto3 does.
type Message []byte

// Uint appends an unsigned varint.
func (m *Message) Uint(field protowire.Number, value uint64) {
	if value != 0 {
		*m = protowire.AppendVarint(protowire.AppendTag(*m, field, protowire.VarintType), value)
	}
}

// Int appends an int32 or int64.
func (m *Message) Int(field protowire.Number, value int64) { m.Uint(field, uint64(value)) }

// Bool appends a bool.
func (m *Message) Bool(field protowire.Number, value bool) {
	m.Uint(field, protowire.EncodeBool(value))
}

// Bytes appends bytes, a message or a packed list, even an empty one.
func (m *Message) Bytes(field protowire.Number, value []byte) {
	*m = protowire.AppendBytes(protowire.AppendTag(*m, field, protowire.BytesType), value)
}

// Text appends a string, even an empty one.
func (m *Message) Text(field protowire.Number, value string) {
	*m = protowire.AppendString(protowire.AppendTag(*m, field, protowire.BytesType), value)
}

// Nest appends the message that fill writes.
func (m *Message) Nest(field protowire.Number, fill func(*Message)) {
	var inner Message
	fill(&inner)
	m.Bytes(field, inner)
}

// Pack appends an element to a packed list.
func (m *Message) Pack(value uint64) { *m = binary.AppendUvarint(*m, value) }

// Field is one field of a message. Value holds a varint or a fixed64, and Bytes a field with a length.
type Field struct {
	Number protowire.Number
	Type   protowire.Type
	Value  uint64
	Bytes  []byte
}

// Decoder reads messages and remembers the first fault, so that its user checks once, at the end.
type Decoder struct{ Err error }

// Fail records a fault, which ends every iteration. A nil error is none.
func (d *Decoder) Fail(err error) {
	if d.Err == nil {
		d.Err = err
	}
}

// Fields yields the fields of a message.
func (d *Decoder) Fields(message []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for len(message) > 0 && d.Err == nil {
			field, size := consumeField(message)
			if size < 0 {
				d.Fail(protowire.ParseError(size))
				return
			}
			if message = message[size:]; !yield(field) {
				return
			}
		}
	}
}

func consumeField(message []byte) (field Field, size int) {
	var tagSize int
	if field.Number, field.Type, tagSize = protowire.ConsumeTag(message); tagSize < 0 {
		return field, tagSize
	}
	switch rest := message[tagSize:]; field.Type {
	case protowire.VarintType:
		field.Value, size = protowire.ConsumeVarint(rest)
	case protowire.Fixed64Type:
		field.Value, size = protowire.ConsumeFixed64(rest)
	case protowire.BytesType:
		field.Bytes, size = protowire.ConsumeBytes(rest)
	default:
		size = protowire.ConsumeFieldValue(field.Number, field.Type, rest)
	}
	if size < 0 {
		return field, size
	}
	return field, tagSize + size
}

// Varints yields the elements of a repeated field, packed or not.
func (d *Decoder) Varints(field Field) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if field.Type == protowire.VarintType {
			yield(field.Value)
		}
		for packed := field.Bytes; len(packed) > 0 && d.Err == nil; {
			value, size := protowire.ConsumeVarint(packed)
			if size < 0 {
				d.Fail(protowire.ParseError(size))
				return
			}
			if packed = packed[size:]; !yield(value) {
				return
			}
		}
	}
}
