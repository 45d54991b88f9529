package export

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/stackweave/stackweave/userspace/stack"
)

// The limits on what Read accepts. docs/outputs.md lists them.
const (
	maxPprofBytes    = 512 << 20
	maxTextFileBytes = 4 << 30
	maxLineBytes     = 64 << 20
	maxEntries       = 1 << 23 // of samples, and of each table
	maxFrames        = 1 << 28 // in all stacks together, inlined calls included
	maxDepth         = 1 << 20
	maxTypes         = 256
	maxValues        = 1 << 26
)

const byteOrderMark = "\ufeff"

var errTooDeep = fmt.Errorf("a stack of more than %d frames", maxDepth)

// Read reads a pprof file, a folded file, a timeline that Write wrote as JSON, or what "record --trace=json" printed,
// gzipped or not. A folded file has the one event "samples". The last two give a profile with a timeline.
func Read(r io.Reader) (*stack.Profile, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	if magic, _ := in.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("decompress: %w", err)
		}
		in = bufio.NewReaderSize(unzipped, 64<<10)
	}
	if mark, _ := in.Peek(len(byteOrderMark)); string(mark) == byteOrderMark {
		_, _ = in.Discard(len(mark)) // it is in the buffer
	}
	head, err := in.Peek(512)
	if err != nil && err != io.EOF {
		return nil, explainTruncation(err)
	}
	if read := timelineReaderFor(in); read != nil {
		p, err := readTimeline(in, read)
		return p, explainTruncation(err)
	}
	head, _ = in.Peek(len(head))
	if err := refuseOtherFormats(head); err != nil {
		return nil, err
	}
	// A file of the agent's history begins with a long field of text, under a tag that is not UTF-8.
	if !bytes.ContainsFunc(head, isBinary) && !bytes.HasPrefix(head, []byte("\xc2\x3e")) {
		p, err := readFolded(&limitedReader{Reader: in, limit: maxTextFileBytes})
		return p, explainTruncation(err)
	}
	data, err := io.ReadAll(&limitedReader{Reader: in, limit: maxPprofBytes})
	if err != nil {
		return nil, explainTruncation(err)
	}
	return readPprof(data)
}

// isBinary reports whether a character is one that every protocol buffer has early on, and no text has.
func isBinary(r rune) bool { return r < '\t' || r >= 0x10 && r <= 0x12 }

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

func refuseOtherFormats(head []byte) error {
	// A protocol buffer can begin with a newline, and go on with anything.
	if jsonStart.Match(head) && !bytes.ContainsFunc(head, isBinary) {
		return errors.New("this is JSON: of that, only Stackweave's own timelines and traces can be read")
	}
	for _, other := range []struct{ magic, what string }{
		{"\xff\xfe", "UTF-16 text: save it as UTF-8"},
		{"\xfe\xff", "UTF-16 text: save it as UTF-8"},
		{"PERFILE2", "a perf.data file: fold its stacks first"},
		{"\x7fELF", "an ELF file, not a profile"},
		{"<!doctype html", "a web page: only pprof, folded and timeline files can be read"},
		{"<?xml", "a picture: only pprof, folded and timeline files can be read"},
	} {
		if bytes.HasPrefix(head, []byte(other.magic)) {
			return errors.New("this is " + other.what)
		}
	}
	return nil
}

func explainTruncation(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut short: %w", io.ErrUnexpectedEOF)
	}
	return err
}

// limitedReader fails past its limit, where an io.LimitedReader would pass off a part as the whole.
type limitedReader struct {
	io.Reader
	limit, read int64
}

func (r *limitedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.read += int64(n); r.read > r.limit {
		return n, fmt.Errorf("larger than %d MiB uncompressed", r.limit>>20)
	}
	return n, err
}

// budget bounds the memory and the work that a file can ask for.
type budget struct {
	samples, frames, values int
	sums                    [maxTypes]uint64
}

func (b *budget) spendSample(frames int, values ...int64) error {
	b.samples, b.frames, b.values = b.samples+1, b.frames+frames, b.values+len(values)
	if frames > maxDepth {
		return errTooDeep
	}
	if b.frames > maxFrames || b.values > maxValues {
		return fmt.Errorf("more than %d frames or %d values in all", maxFrames, maxValues)
	}
	for i, value := range values {
		if b.sums[i] += uint64(max(value, -value)); b.sums[i] > math.MaxInt64 {
			return errors.New("the values add up to more than 63 bits hold")
		}
	}
	return checkCount("samples", b.samples)
}

func checkCount(what string, count int) error {
	if count > maxEntries {
		return fmt.Errorf("more than %d %s", maxEntries, what)
	}
	return nil
}

// guessKind sets the kind of a location whose file does not state it.
func guessKind(l *stack.Location) {
	const kernelStart = 0xffff_8000_0000_0000
	if l.Address >= kernelStart || l.Object != nil && strings.HasPrefix(l.Object.Path, "[kernel") {
		l.Kind = stack.Kernel
	}
	for i := range l.Lines {
		line := &l.Lines[i]
		switch name := line.Function; {
		case len(name) > len("_[k]") && strings.HasSuffix(name, "_[k]"):
			l.Kind, line.Function = stack.Kernel, strings.TrimSuffix(name, "_[k]")
		case name == "[GC]", name == "[elided]", name == "[GIL wait]", strings.HasPrefix(name, "[incomplete: "):
			l.Kind = stack.Marker
		case strings.HasSuffix(line.File, ".go"):
			l.Kind = stack.Go
		case strings.HasSuffix(line.File, ".hs"), strings.HasSuffix(name, "~"):
			l.Kind = stack.Haskell
		}
	}
}
