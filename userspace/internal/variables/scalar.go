package variables

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/stack"
)

// scalar gives its text to a value whose bytes are known.
func (f *formatter) scalar(v *stack.Value, t *dataType) {
	word := littleEndian(v.Bytes)
	switch t.kind {
	case stack.IntegerValue:
		v.Text = integer(v.Bytes, t.signed)
	case stack.BooleanValue:
		if v.Text = fmt.Sprint(word != 0); word > 1 {
			v.Text = fmt.Sprint(word)
		}
	case stack.CharacterValue:
		v.Text = integer(v.Bytes, t.signed) + " " + t.wide + quote(v.Bytes, t.size, '\'')
	case stack.FloatValue:
		v.Text = float(v.Bytes, t.baseName)
	case stack.ComplexValue:
		half := len(v.Bytes) / 2
		// Only GCC says in the name which of the wide formats it means.
		name := t.baseName
		if name == "complex" {
			name = "long double"
		}
		v.Text = float(v.Bytes[:half], name) + " + " + float(v.Bytes[half:], name) + "i"
	case stack.EnumValue:
		v.Text = enumText(v.Bytes, t)
	case stack.FunctionValue:
		v.Text = fmt.Sprintf("%#x", word)
		if t.isCode() { // Go's function values point to a closure, which begins with the code's address
			closure, _ := f.read(inMemory(word), 8*pointerSize)
			word = littleEndian(closure)
		}
		if name := f.FunctionAt(word); name != "" {
			v.Text += " <" + name + ">"
		}
	case stack.StringValue:
		if v.Text = fmt.Sprintf("%#x", word); word != 0 {
			v.Text += " " + f.terminated(v, t.target(), word)
		}
	default:
		v.Text = fmt.Sprintf("%#x", magnitude(v.Bytes))
	}
}

func magnitude(data []byte) *big.Int {
	data = slices.Clone(data)
	slices.Reverse(data)
	return new(big.Int).SetBytes(data)
}

func integer(data []byte, signed bool) string {
	n := magnitude(data)
	if width := 8 * len(data); signed && n.Bit(width-1) == 1 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(width)))
	}
	return n.String()
}

// float gives the shortest text that reads back as the same number.
func float(data []byte, typeName string) string {
	const x87Size = 10
	var text string
	switch size := len(data); {
	case size == 4:
		text = fmt.Sprint(math.Float32frombits(uint32(littleEndian(data))))
	case size == 8:
		text = fmt.Sprint(math.Float64frombits(littleEndian(data)))
	case size == 2 && strings.Contains(typeName, "bf16"):
		text = unusualFloat(data, 8, true)
	case size == 2:
		text = unusualFloat(data, 5, true)
	case size == 16 && strings.Contains(typeName, "128"):
		text = unusualFloat(data, 15, true)
	case size == 16:
		text = unusualFloat(data[:x87Size], 15, false)
	default:
		return fmt.Sprintf("%#x", magnitude(data))
	}
	return strings.ToLower(strings.TrimPrefix(text, "+"))
}

// unusualFloat decodes a binary format that Go has no type for. All but x87's hide the leading bit.
func unusualFloat(data []byte, exponentBits int, hidden bool) string {
	raw, stored := magnitude(data), 8*len(data)-1-exponentBits
	sign := strings.Repeat("-", int(raw.Bit(8*len(data)-1)))
	exponent := int(new(big.Int).Rsh(raw, uint(stored)).Int64()) & (1<<exponentBits - 1)
	mantissa, point := raw.Mod(raw, new(big.Int).Lsh(big.NewInt(1), uint(stored))), stored
	if !hidden {
		point--
	}
	if exponent == 1<<exponentBits-1 {
		if mantissa.SetBit(mantissa, point, 0).Sign() != 0 {
			return "nan"
		}
		return sign + "inf"
	}
	if hidden && exponent != 0 {
		mantissa.SetBit(mantissa, point, 1)
	}
	value := new(big.Float).SetPrec(uint(point + 1)).SetInt(mantissa)
	return sign + value.SetMantExp(value, max(exponent, 1)-(1<<(exponentBits-1)-1)-point).Text('g', -1)
}

// enumText names a value, or the flags that it is made of, or else gives its number.
func enumText(data []byte, t *dataType) string {
	l, word := t.layout(), littleEndian(data)
	var flags []string
	rest, areFlags := word, true
	for _, e := range l.enumerators {
		value := truncate(e.value, t.size)
		if value == word {
			return l.scope + e.name
		}
		if areFlags = areFlags && bits.OnesCount64(value) <= 1; rest&value != 0 {
			flags, rest = append(flags, l.scope+e.name), rest&^value
		}
	}
	if areFlags && rest == 0 && len(flags) > 0 {
		return "(" + strings.Join(flags, " | ") + ")"
	}
	return integer(data, t.signed)
}
