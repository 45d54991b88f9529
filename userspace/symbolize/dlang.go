package symbolize

import (
	"strconv"
	"strings"
)

const (
	maxDemangledSize = 1 << maxDemangledBits
	// These bound the work on a name from a D compiler, whose references to its own earlier parts can nest.
	maxDDepth = 256
	maxDSteps = 1 << 16
)

// dName reads a name in the D ABI's mangling. Once failed is set, nothing that it returns counts.
type dName struct {
	text         string
	at           int
	depth, steps int
	failed       bool
	// types holds the types that have been referred to, by where they start.
	types map[int]string
}

// demangleD leaves out the parameters and the return type, and spells the arguments of templates as c++filt does.
func demangleD(name string) (string, bool) {
	if name == "_Dmain" {
		return "D main", true
	}
	d := &dName{text: name, types: map[int]string{}}
	decoded := d.nested(func() string { return d.symbol(false) })
	return decoded, !d.failed && d.at == len(name) && decoded != ""
}

func isMangledByD(name string) bool {
	return name == "_Dmain" || len(name) > 2 && name[:2] == "_D" && isDigit(name[2])
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func (d *dName) fail() string {
	d.failed = true
	return ""
}

// peek returns zero at the end, and after a failure, which so ends every loop.
func (d *dName) peek() byte {
	if d.failed || d.at >= len(d.text) {
		return 0
	}
	return d.text[d.at]
}

func (d *dName) sees(prefix string) bool {
	return !d.failed && strings.HasPrefix(d.text[d.at:], prefix)
}

func (d *dName) skip(prefix string) bool {
	seen := d.sees(prefix)
	if seen {
		d.at += len(prefix)
	}
	return seen
}

func (d *dName) take(size int) string {
	if d.failed || size > len(d.text)-d.at {
		return d.fail()
	}
	d.at += size
	return d.text[d.at-size : d.at]
}

func (d *dName) run(of string) string {
	rest := d.text[d.at:]
	return d.take(len(rest) - len(strings.TrimLeft(rest, of)))
}

const decimalDigits = "0123456789"

func (d *dName) number() int {
	value, err := strconv.ParseUint(d.run(decimalDigits), 10, 32)
	if err != nil {
		d.fail()
	}
	return int(value)
}

// nested reads something that can contain itself.
func (d *dName) nested(read func() string) string {
	if d.steps++; d.failed || d.steps > maxDSteps || d.depth == maxDDepth {
		return d.fail()
	}
	d.depth++
	text := read()
	d.depth--
	return text[:min(len(text), maxDemangledSize)]
}

// list reads items for as long as there are more, and joins them.
func (d *dName) list(separator string, more func() bool, item func() string) string {
	var text strings.Builder
	for first := true; !d.failed && more(); first = false {
		next := d.nested(item)
		if text.Len() > maxDemangledSize {
			continue
		}
		if !first {
			text.WriteString(separator)
		}
		text.WriteString(next)
	}
	return text.String()
}

// counted reads a number and as many items.
func (d *dName) counted(item func() string) string {
	left := d.number()
	return d.list(", ", func() bool { left--; return left >= 0 }, item)
}

// reference decodes the Q at a place, which a distance back follows in base 26. Its last digit is in lower case.
func (d *dName) reference(at int) (target, end int, ok bool) {
	distance := 0
	for end = at + 1; end < len(d.text) && distance <= at; end++ {
		switch c := d.text[end]; {
		case c-'A' < 26:
			distance = distance*26 + int(c-'A')
		case c-'a' < 26:
			distance = distance*26 + int(c-'a')
			return at - distance, end + 1, distance > 0 && distance <= at
		default:
			return 0, 0, false
		}
	}
	return 0, 0, false
}

// referred reads what the reference at hand leads to.
func (d *dName) referred(read func() string) string {
	target, end, ok := d.reference(d.at)
	if !ok {
		return d.fail()
	}
	d.at = target
	text := d.nested(read)
	d.at = end
	return text
}

func (d *dName) symbol(withParameters bool) string {
	if !d.skip("_D") {
		return d.fail()
	}
	name := d.qualified(withParameters, withParameters)
	if !d.skip("Z") {
		d.anyType()
	}
	return name
}

func (d *dName) seesName() bool {
	if d.peek() == 'Q' {
		target, _, ok := d.reference(d.at)
		return ok && isDigit(d.text[target])
	}
	return isDigit(d.peek()) || d.sees("__T") || d.sees("__U")
}

// dataNames are the last parts of the names of what a compiler makes for a type or a module.
var dataNames = map[string]string{
	"__init": "initializer", "__vtbl": "vtable", "__Class": "ClassInfo", "__Interface": "Interface", "__ModuleInfo": "ModuleInfo",
}

func (d *dName) qualified(withParameters, withModifiers bool) string {
	more := func() bool {
		d.run("0") // a scope with no name
		return d.seesName()
	}
	name := d.list(".", more, func() string {
		part := d.identifier()
		if d.failed || d.peek() != 'M' && !d.seesFunction() {
			return part
		}
		// Only what follows tells whether this is a function, or the type that comes after the name.
		start, modifiers := d.at, ""
		if d.skip("M") {
			modifiers = d.modifiers()
		}
		_, _, parameters := d.signature()
		switch {
		case d.failed || d.at == len(d.text):
			d.at, d.failed = start, d.steps > maxDSteps
			return part
		case withModifiers:
			return part + parameters + modifiers
		case withParameters:
			return part + parameters
		}
		return part
	})
	if dot := strings.LastIndexByte(name, '.'); dot > 0 && dataNames[name[dot+1:]] != "" && d.peek() == 'Z' {
		return dataNames[name[dot+1:]] + " for " + name[:dot]
	}
	return name
}

func (d *dName) identifier() string {
	if d.peek() == 'Q' {
		return d.referred(func() string { return d.plainName(d.number()) })
	}
	size := -1
	if isDigit(d.peek()) {
		size = d.number()
	}
	start := d.at
	if (size < 0 || size >= len("__T1a")) && (d.skip("__T") || d.skip("__U")) {
		name := d.nested(d.identifier) + "!(" + d.list(", ", func() bool { return !d.skip("Z") }, d.templateArgument) + ")"
		if size >= 0 && d.at-start != size {
			return d.fail()
		}
		return name
	}
	name := d.plainName(size)
	if rest, ok := strings.CutPrefix(name, "__S"); ok && rest != "" && strings.Trim(rest, decimalDigits) == "" {
		return d.nested(d.identifier) // That only told apart two locals of one name.
	}
	return name
}

func (d *dName) plainName(size int) string {
	if size <= 0 {
		return d.fail()
	}
	switch name := d.take(size); {
	case name == "__ctor":
		return "this"
	case name == "__postblit" && d.sees("MFZ"):
		return "this(this)"
	case name == "__dtor":
		return "~this"
	default:
		return name
	}
}

func (d *dName) templateArgument() string {
	d.skip("H")
	switch d.take(1) {
	case "T":
		return d.anyType()
	case "V":
		kind := d.peek()
		if target, _, ok := d.reference(d.at); ok && kind == 'Q' {
			kind = d.text[target]
		}
		return d.value(kind, d.anyType())
	case "X":
		return d.take(d.number())
	case "S":
		// Before D 2.077, a whole symbol came after its length.
		if start := d.at; d.run(decimalDigits) != "" && !d.sees("_D") {
			d.at = start
		}
		if d.sees("_D") {
			return d.symbol(true)
		}
		return d.qualified(true, false)
	}
	return d.fail()
}
