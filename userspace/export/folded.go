package export

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// unnamedType is the type of a folded file, which does not say what it counts.
var unnamedType = stack.SampleType{Event: "samples", Unit: "samples"}

func writeFolded(w *bufio.Writer, p *stack.Profile, options Options) error {
	t, err := stacktable.New(p, stacktable.Options{
		Event: options.event(p),
		Base:  options.Base,
		Spell: func(name string) string { return strings.ReplaceAll(name, ";", ":") },
	})
	if err != nil {
		return err
	}
	var line []byte
	for _, row := range t.Rows {
		line = line[:0]
		for _, id := range row.Frames {
			line = append(append(line, t.Frames[id].Name...), ';')
		}
		line = line[:len(line)-1]                           // a row has at least one frame
		for _, value := range slices.Backward(row.Values) { // a difference has the base first, as flamegraph.pl expects
			line = strconv.AppendInt(append(line, ' '), value, 10)
		}
		line = append(line, '\n')
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return nil
}

type foldedReader struct {
	budget
	profile   stack.Profile
	locations map[string]*stack.Location
	processes map[string]string
	scratch   []*stack.Location
	stacks    stacktable.Arena[*stack.Location]
	values    stacktable.Arena[int64]
	// twoValues counts the lines that end in two numbers.
	twoValues int
}

func readFolded(r io.Reader) (*stack.Profile, error) {
	f := foldedReader{locations: map[string]*stack.Location{}, processes: map[string]string{}}
	f.profile.Types = []stack.SampleType{unnamedType}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	number := 1
	for ; lines.Scan(); number++ {
		if err := f.addLine(lines.Bytes()); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, errors.Join(lines.Err(), err))
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d: longer than %d MiB", number, maxLineBytes>>20)
	case err != nil:
		return nil, err
	case f.twoValues > 0 && f.twoValues == len(f.profile.Samples):
		return nil, errors.New("every line has two values, so this is a difference: give the two profiles themselves")
	}
	return &f.profile, nil
}

func (f *foldedReader) addLine(line []byte) error {
	// Files that were joined with cat have a byte order mark in the middle.
	whole := bytes.TrimRightFunc(bytes.TrimPrefix(line, []byte(byteOrderMark)), unicode.IsSpace)
	if line = bytes.TrimSpace(whole); len(line) == 0 {
		return nil
	}
	if bytes.IndexByte(line, 0) >= 0 {
		return errors.New("has a NUL byte: a folded file must be UTF-8 text, not UTF-16 or binary")
	}
	if bytes.IndexByte(line, '\r') >= 0 {
		return errors.New("has a carriage return inside: lines must end in LF or CRLF")
	}
	// A sample with no frames is a space and a value, so the line is cut before it is trimmed.
	names, value, err := cutValue(whole)
	if names = bytes.TrimSpace(names); err != nil {
		if line[0] == '#' {
			return nil
		}
		return err
	}
	process, frames, hasFrames := bytes.Cut(names, []byte(";"))
	if _, _, err := cutValue(names); hasFrames && err == nil {
		f.twoValues++
	}
	if err := f.spendSample(bytes.Count(names, []byte(";")), value); err != nil {
		return err
	}
	f.scratch = f.scratch[:0]
	for name := range bytes.SplitSeq(frames, []byte(";")) {
		if len(name) > 0 {
			f.scratch = append(f.scratch, f.location(name))
		}
	}
	slices.Reverse(f.scratch)
	f.profile.Samples = append(f.profile.Samples, stack.Sample{
		Stack: f.stacks.Clone(f.scratch), Values: f.values.Clone([]int64{value}), Process: f.process(process),
	})
	return checkCount("names", len(f.locations))
}

// badValue is made for the last word of most stacks, so its message is put together only when it is shown.
type badValue []byte

func (word badValue) Error() string {
	return fmt.Sprintf("ends in %.40q, not in a whole number: a folded line is \"process;caller;leaf 12\"", []byte(word))
}

func cutValue(line []byte) (names []byte, value int64, err error) {
	space := bytes.LastIndexAny(line, " \t")
	word := line[space+1:]
	if space < 0 || len(word) == 0 || word[0] < '0' || word[0] > '9' {
		return nil, 0, badValue(word)
	}
	if value, err = strconv.ParseInt(string(word), 10, 64); err != nil {
		return nil, 0, badValue(word)
	}
	return bytes.TrimRight(line[:space], " \t"), value, nil
}

func (f *foldedReader) process(name []byte) string {
	process, known := f.processes[string(name)]
	if !known {
		process = string(name)
		f.processes[process] = process
	}
	return process
}

func (f *foldedReader) location(name []byte) *stack.Location {
	location := f.locations[string(name)]
	if location == nil {
		text := string(name)
		location = FoldedFrame(text)
		f.locations[text] = location
	}
	return location
}

// FoldedFrame returns the location that a name in a folded file stands for. Read takes each line's first name for the
// process: where it is a function, make a frame of it with this, and clear the sample's Process.
func FoldedFrame(name string) *stack.Location {
	location := &stack.Location{Lines: []stack.Line{{Function: name}}}
	guessKind(location)
	return location
}
