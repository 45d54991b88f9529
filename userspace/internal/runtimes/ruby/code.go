package ruby

import (
	"errors"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	sequenceBody                                         = 16
	bodyInstructions, bodyPath, bodyLabel, bodyFirstLine = 8, 64, 80, 88
	methodDefinition, methodOwner, specialsMethod        = 16, 32, 8
	definitionID, definitionSerial                       = 32, 40
)

var errGone = errors.New("the code is gone")

// sequence is what an instruction sequence says about itself: the code of a method, a block, a class body or a file.
type sequence struct {
	body, instructions, words uint64
	label, file               string
	firstLine                 int
	// print has the texts in it, since code that is made in a loop can get the very addresses of the last.
	print uint32
	lines lines
}

func (s *sequence) Bytes() int {
	return len(s.label) + len(s.file) + len(s.lines.entries) + len(s.lines.index)
}

func (b *build) openSequence(memory runtimes.Memory, address uint64) (*sequence, bool) {
	r := runtimes.Reader{Memory: memory}
	if r.Word(address)&internalMask != sequenceType {
		return nil, false
	}
	body := r.Word(address + sequenceBody)
	typeAndSize, firstLine, file := r.Word(body), r.Word(body+bodyFirstLine), r.Word(body+bodyPath)
	// A file whose real path is another has both.
	if r.Word(file)&typeMask != stringType {
		file = element(&r, file, 0)
	}
	s := &sequence{
		body: body, instructions: r.Word(body + bodyInstructions), words: typeAndSize >> 32,
		label: b.readText(&r, r.Word(body+bodyLabel)), file: b.readText(&r, file), firstLine: int(int32(firstLine)),
	}
	if b.Minor == 301 {
		s.firstLine >>= 1
	}
	hash := runtimes.Mix(runtimes.Mix(typeAndSize, s.instructions), firstLine)
	s.print = uint32(runtimes.Mix(runtimes.Mix(hash, printOfText(s.label)), printOfText(s.file)))
	return s, r.Err == nil
}

// Locate is given the offset of the next instruction, or zero if that is not known.
func (s *sequence) Locate(position uint32) *stack.Location {
	line := max(s.firstLine, 0)
	if position > 0 {
		line = s.lines.at(uint64(position) - 1)
	}
	return runtimes.Function{Name: s.label, File: s.file, FirstLine: s.firstLine}.Locate(uint32(line))
}

// method is a method's entry. Each definition has a serial number of its own.
type method struct {
	owner, id uint64
	print     uint32
}

func openMethod(memory runtimes.Memory, entry uint64) (method, bool) {
	r := runtimes.Reader{Memory: memory}
	if r.Word(entry)&internalMask != methodType {
		return method{}, false
	}
	definition := r.Word(entry + methodDefinition)
	m := method{owner: r.Word(entry + methodOwner), id: r.Word(definition + definitionID)}
	m.print = uint32(runtimes.Mix(runtimes.Mix(m.owner, m.id), r.Word(definition+definitionSerial)))
	return m, r.Err == nil
}

func named(line stack.Line) runtimes.Fixed {
	return runtimes.Fixed{Location: &stack.Location{Kind: stack.Script, Lines: []stack.Line{line}}}
}

// ReadCode checks the print last, in case the object is freed while it is read.
func (b *build) ReadCode(in *runtimes.Instance, id source.CodeID) (runtimes.Code, error) {
	switch tag := id.Address & tagMask; tag {
	case tagHidden:
		return runtimes.Fixed{}, nil
	case tagOwner, tagFunction:
		return b.readMethod(in, id.Address-tag, id.Print, tag == tagOwner)
	}
	s, ok := b.openSequence(in.Memory, id.Address)
	if !ok {
		return nil, errGone
	}
	s.lines = readLines(in.Memory, s.body+uint64(b.Lines), s.words)
	if again, ok := b.openSequence(in.Memory, id.Address); !ok || s.print != id.Print || again.print != id.Print {
		return nil, errGone
	}
	return s, nil
}

func (b *build) readMethod(in *runtimes.Instance, entry uint64, print uint32, asOwner bool) (runtimes.Code, error) {
	m, _ := openMethod(in.Memory, entry)
	prefix, name := b.prefixOf(in, m.owner), ""
	if !asOwner {
		name = b.nameOfID(in, m.id)
	}
	again, ok := openMethod(in.Memory, entry)
	switch isSame := ok && m.print == print && again == m; {
	case asOwner && isSame && prefix != "":
		return named(stack.Line{Function: prefix, SystemName: ownerMark}), nil
	case asOwner:
		return runtimes.Fixed{}, nil
	case !isSame || name == "":
		return nil, errGone
	}
	return named(stack.Line{Function: prefix + name, SystemName: name}), nil
}
