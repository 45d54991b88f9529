package hotspot

import (
	"strings"
	"unicode/utf16"
	"unique"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// maxLineEntries is one for each byte of the largest method.
const maxLineEntries = 1 << 16

// methodHead is where the parts of a Method are.
type methodHead struct {
	constant, pool, holder, codeSize uint64
	name, className                  uint64
	hasLines                         bool
	// print tells the method from others that have had its address. weakPrint is what the kernel makes of one whose
	// names it cannot read.
	print, weakPrint uint32
}

func (b *build) readMethodHead(r *runtimes.Reader, address uint64) methodHead {
	h := methodHead{constant: r.Word(address + uint64(b.MethodConstant))}
	f := readFields(r, h.constant, b.ConstantBytes)
	h.pool, h.codeSize = f.word(b.ConstantPool), f.uint16(b.ConstantCodeSize)
	h.hasLines = f.uint16(b.constantFlags)&uint64(b.hasLines) != 0
	index := f.uint16(b.ConstantName)
	h.holder, h.name = r.Word(h.pool+uint64(b.PoolHolder)), b.symbolIn(r, h.pool, index)
	h.className = r.Word(h.holder + uint64(b.ClassName))
	hash := runtimes.Mix(runtimes.Mix(h.constant, h.pool), index<<16|h.codeSize)
	h.weakPrint = printOf(kindMethod, hash)
	for _, symbol := range [...]uint64{h.name, h.className} {
		hash = runtimes.Mix(hash, symbol<<16|readFields(r, symbol+uint64(b.SymbolHash), 2).uint16(0))
	}
	h.print = printOf(kindMethod, hash)
	return h
}

// symbolIn reads an entry of a constant pool, whose lowest bit is a tag in JDK 8.
func (b *build) symbolIn(r *runtimes.Reader, pool, index uint64) uint64 {
	return r.Word(pool+uint64(b.PoolBytes)+index*wordSize) &^ 1
}

// bytecodeAt gives the index of a bytecode that a frame points at, if that is the method's. A native method has none,
// and during a collection JDK 8 keeps the index itself.
func (b *build) bytecodeAt(h *methodHead, bcp uint64) (uint64, bool) {
	if bcp>>16 != 0 {
		bcp -= h.constant + uint64(b.ConstantBytes)
	}
	return bcp, bcp <= h.codeSize
}

// method is a Java method.
type method struct {
	function, file string
	lines          []lineEntry
	// hidden is for what the virtual machine makes to call lambdas and method handles, which Java's backtraces omit.
	hidden bool
}

type lineEntry struct{ bytecode, line int32 }

func (m *method) Bytes() int {
	return len(m.function) + len(m.file) + len(m.lines)*int(unsafe.Sizeof(lineEntry{}))
}

// readMethod returns nil for what cannot be a method.
func (b *build) readMethod(r *runtimes.Reader, h *methodHead) *method {
	class, own := b.readSymbol(r, h.className), b.readSymbol(r, h.name)
	if class == "" || own == "" {
		return nil
	}
	// A hidden class has its address in its name, which would differ from run to run.
	class, _, _ = strings.Cut(class, "+0x")
	m := &method{function: unique.Make(strings.ReplaceAll(class, "/", ".") + "." + own).Value(), hidden: isPlumbing(class, own)}
	// The name stands even if the rest is gone.
	rest := &runtimes.Reader{Memory: r.Memory}
	field := h.pool + uint64(b.poolSource)
	if b.poolSource == 0 {
		field = h.holder + uint64(b.classSource)
	}
	if index := readFields(rest, field, 2).uint16(0); index != 0 {
		if file := b.readSymbol(rest, b.symbolIn(rest, h.pool, index)); file != "" {
			m.file = unique.Make(class[:strings.LastIndexByte(class, '/')+1] + file).Value()
		}
	}
	if h.hasLines {
		m.lines = b.readLines(rest, h.constant+uint64(b.ConstantBytes)+h.codeSize)
	}
	return m
}

func isPlumbing(class, method string) bool {
	if inInvoke, ok := strings.CutPrefix(class, "java/lang/invoke/"); ok {
		isIntrinsic := inInvoke == "MethodHandle" && (method == "invokeBasic" || strings.HasPrefix(method, "linkTo"))
		if isIntrinsic || strings.HasPrefix(inInvoke, "LambdaForm$") || strings.HasSuffix(inInvoke, "$Holder") {
			return true
		}
	}
	_, number, found := strings.Cut(class, "$$Lambda")
	return found && strings.Trim(number, "$0123456789") == ""
}

// readSymbol decodes modified UTF-8, in which each half of a surrogate pair stands alone. It returns "" for bytes that
// are no such text, as in memory that has been freed.
func (b *build) readSymbol(r *runtimes.Reader, symbol uint64) string {
	length := readFields(r, symbol+uint64(b.symbolLength), 2).uint16(0)
	data := r.Fill(symbol+uint64(b.symbolText), make([]byte, length))
	units := make([]uint16, 0, len(data))
	for len(data) > 0 {
		unit, size := uint16(data[0]), 1
		switch {
		case unit>>4 == 0xe:
			unit, size = unit&0x0f, 3
		case unit>>5 == 0x6:
			unit, size = unit&0x1f, 2
		case unit == 0 || unit >= 0x80:
			return ""
		}
		if len(data) < size {
			return ""
		}
		for _, more := range data[1:size] {
			if unit = unit<<6 | uint16(more&0x3f); more>>6 != 2 {
				return ""
			}
		}
		units, data = append(units, unit), data[size:]
	}
	return string(utf16.Decode(units))
}

// readLines decodes pairs of steps in bytecode and line: both in one byte, or else as two signed numbers.
func (b *build) readLines(r *runtimes.Reader, address uint64) (lines []lineEntry) {
	const long = 0xff
	next := func() uint8 {
		address++
		return r.Byte(address - 1)
	}
	signed := func() int32 {
		n := b.readNumber(next)
		return int32(n>>1) ^ -int32(n&1)
	}
	var at lineEntry
	for pair := next(); pair != 0 && len(lines) < maxLineEntries; pair = next() {
		if pair == long {
			at.bytecode += signed()
			at.line += signed()
		} else {
			at.bytecode, at.line = at.bytecode+int32(pair>>3), at.line+int32(pair&7)
		}
		lines = append(lines, at)
	}
	if r.Err != nil {
		return nil
	}
	return lines
}

// readNumber decodes UNSIGNED5, in which a byte below 192 is the last. From JDK 20 on it leaves out the byte zero.
func (b *build) readNumber(next func() uint8) (sum uint32) {
	const lastBelow, bitsPerByte, longest = 192, 6, 5
	var excluded uint32
	if b.version >= 20 {
		excluded = 1
	}
	for i := range longest {
		digit := uint32(next())
		if sum += (digit - excluded) << (bitsPerByte * i); digit < lastBelow {
			break
		}
	}
	return sum
}

// lineAt describes a bytecode. A negative index stands for the method as a whole.
func (m *method) lineAt(bytecode int32) stack.Line {
	line, best := stack.Line{Function: m.function, File: m.file}, int32(-1)
	for _, entry := range m.lines {
		if best < entry.bytecode && entry.bytecode <= bytecode {
			best, line.Line = entry.bytecode, int(entry.line)
		}
	}
	if len(m.lines) > 0 {
		line.StartLine = int(m.lines[0].line)
	}
	return line
}

// Locate implements runtimes.Code for an interpreted method. A position is the index of a bytecode.
func (m *method) Locate(position uint32) *stack.Location {
	if m.hidden {
		return nil
	}
	return &stack.Location{Kind: stack.Script, Lines: []stack.Line{m.lineAt(int32(position))}}
}
