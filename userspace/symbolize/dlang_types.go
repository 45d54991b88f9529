package symbolize

import (
	"encoding/hex"
	"fmt"
	"strings"
)

// spelling pairs a code in a name from a D compiler with its text.
type spelling struct{ code, text string }

var (
	dBasicTypes = []spelling{
		{"v", "void"}, {"g", "byte"}, {"h", "ubyte"}, {"s", "short"}, {"t", "ushort"}, {"i", "int"}, {"k", "uint"}, {"l", "long"},
		{"m", "ulong"}, {"f", "float"}, {"d", "double"}, {"e", "real"}, {"o", "ifloat"}, {"p", "idouble"}, {"j", "ireal"},
		{"q", "cfloat"}, {"r", "cdouble"}, {"c", "creal"}, {"b", "bool"}, {"a", "char"}, {"u", "wchar"}, {"w", "dchar"},
		{"zi", "cent"}, {"zk", "ucent"}, {"n", "typeof(null)"}, {"Nn", "typeof(*null)"},
	}
	dModifiers   = []spelling{{"O", "shared"}, {"x", "const"}, {"y", "immutable"}, {"Ng", "inout"}, {"Nh", "__vector"}}
	dConventions = []spelling{
		{"F", ""}, {"U", "extern(C) "}, {"W", "extern(Windows) "}, {"V", "extern(Pascal) "}, {"R", "extern(C++) "},
		{"Y", "extern(Objective-C) "},
	}
	dAttributes = []spelling{
		{"Na", "pure"}, {"Nb", "nothrow"}, {"Nc", "ref"}, {"Nd", "@property"}, {"Ne", "@trusted"}, {"Nf", "@safe"},
		{"Ni", "@nogc"}, {"Nj", "return"}, {"Nl", "scope"}, {"Nm", "@live"},
	}
	dStorageClasses = []spelling{{"M", "scope"}, {"Nk", "return"}, {"I", "in"}, {"J", "out"}, {"K", "ref"}, {"L", "lazy"}}
	dSpecialReals   = []spelling{{"NAN", "NaN"}, {"INF", "Inf"}, {"NINF", "-Inf"}}
)

func (d *dName) oneOf(spellings []spelling) (text string, ok bool) {
	for _, s := range spellings {
		if d.skip(s.code) {
			return s.text, true
		}
	}
	return "", false
}

// anyOf reads words for as long as there are some, and puts each between two texts.
func (d *dName) anyOf(spellings []spelling, before, after string) string {
	var word string
	more := func() (ok bool) {
		word, ok = d.oneOf(spellings)
		return ok
	}
	return d.list("", more, func() string { return before + word + after })
}

func (d *dName) modifiers() string { return d.anyOf(dModifiers, " ", "") }

func (d *dName) seesFunction() bool { return strings.IndexByte("FUWVRY", d.peek()) >= 0 }

// signature reads the type of a function, but for what it returns.
func (d *dName) signature() (convention, attributes, parameters string) {
	convention, ok := d.oneOf(dConventions)
	if !ok {
		d.fail()
	}
	attributes = d.anyOf(dAttributes, "", " ")
	parameters = d.list(", ", func() bool { return strings.IndexByte("XYZ", d.peek()) < 0 }, func() string {
		return d.anyOf(dStorageClasses, "", " ") + d.anyType()
	})
	if end := d.take(1); end == "Y" && parameters != "" {
		parameters += ", ..."
	} else if end != "Z" {
		parameters += "..."
	}
	return convention, attributes, "(" + parameters + ")"
}

func (d *dName) functionType() string {
	if d.peek() == 'Q' {
		return d.referred(d.functionType)
	}
	convention, attributes, parameters := d.signature()
	return convention + d.anyType() + parameters + " " + attributes
}

func (d *dName) anyType() string { return d.nested(d.readType) }

func (d *dName) readType() string {
	if name, ok := d.oneOf(dBasicTypes); ok {
		return name
	}
	if modifier, ok := d.oneOf(dModifiers); ok {
		return modifier + "(" + d.anyType() + ")"
	}
	if d.seesFunction() {
		return d.functionType() + "function"
	}
	if d.peek() == 'Q' {
		return d.referred(d.earlierType)
	}
	switch d.take(1) {
	case "A":
		return d.anyType() + "[]"
	case "G":
		size := d.run(decimalDigits)
		return d.anyType() + "[" + size + "]"
	case "H":
		key := d.anyType()
		return d.anyType() + "[" + key + "]"
	case "P":
		if d.seesFunction() {
			return d.anyType()
		}
		return d.anyType() + "*"
	case "C", "S", "E", "T", "I":
		return d.qualified(true, false)
	case "D":
		modifiers := d.modifiers()
		return d.functionType() + "delegate" + modifiers
	case "B":
		return "Tuple!(" + d.counted(d.anyType) + ")"
	}
	return d.fail()
}

// earlierType reads each type once, however often it is referred to.
func (d *dName) earlierType() string {
	start := d.at
	text, known := d.types[start]
	if !known {
		if text = d.anyType(); !d.failed {
			d.types[start] = text
		}
	}
	return text
}

// value reads a template's argument. The first letter of its type's code says how to spell a number.
func (d *dName) value(kind byte, typeName string) string {
	element := func() string { return d.value(0, "") }
	if isDigit(d.peek()) {
		return d.integer(kind)
	}
	switch code := d.take(1); code {
	case "n":
		return "null"
	case "i":
		return d.integer(kind)
	case "N":
		return "-" + d.integer(kind)
	case "e":
		return d.real()
	case "c":
		first := d.real()
		if !d.skip("c") {
			return d.fail()
		}
		return first + "+" + d.real() + "i"
	case "a", "w", "d":
		return d.quoted() + strings.TrimPrefix(code, "a")
	case "A":
		if kind == 'H' {
			return "[" + d.counted(func() string { return element() + ":" + d.nested(element) }) + "]"
		}
		return "[" + d.counted(element) + "]"
	case "S":
		return typeName + "(" + d.counted(element) + ")"
	case "f":
		return d.symbol(true)
	}
	return d.fail()
}

func (d *dName) integer(kind byte) string {
	switch kind {
	case 'b':
		return fmt.Sprint(d.number() != 0)
	case 'a':
		code := d.number()
		if code < ' ' || code > '~' {
			return fmt.Sprintf(`'\x%02x'`, code)
		}
		return fmt.Sprintf("'%c'", code)
	case 'u':
		return fmt.Sprintf(`'\u%04x'`, d.number())
	case 'w':
		return fmt.Sprintf(`'\U%08x'`, d.number())
	}
	digits := d.run(decimalDigits)
	if digits == "" {
		return d.fail()
	}
	return digits + map[byte]string{'h': "u", 't': "u", 'k': "u", 'l': "L", 'm': "uL"}[kind]
}

func (d *dName) real() string {
	if name, ok := d.oneOf(dSpecialReals); ok {
		return name
	}
	sign := func() string {
		if d.skip("N") {
			return "-"
		}
		return ""
	}
	text := sign() + "0x" + d.take(1) + "." + d.run(decimalDigits+"ABCDEF")
	if !d.skip("P") {
		return d.fail()
	}
	return text + "p" + sign() + d.run(decimalDigits)
}

func (d *dName) quoted() string {
	size := d.number()
	if !d.skip("_") {
		return d.fail()
	}
	bytes, err := hex.DecodeString(d.take(2 * size))
	if err != nil {
		return d.fail()
	}
	var text strings.Builder
	for _, c := range bytes {
		if i := strings.IndexByte("\t\n\r\f\v", c); i >= 0 {
			text.WriteString(`\` + "tnrfv"[i:i+1])
		} else if c < ' ' || c > '~' {
			fmt.Fprintf(&text, `\x%02x`, c)
		} else {
			text.WriteByte(c)
		}
	}
	return `"` + text.String() + `"`
}
