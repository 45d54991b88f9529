package unwindtables

import (
	"errors"
	"fmt"
)

const maxTableSize = 256 << 20

// Compile builds the table of every row that RowAt gives. Code whose record is malformed gets RuleOther.
// It streams the file, so it needs little memory besides the table.
func (f *File) Compile() (*Table, error) {
	var start, end, sizeHint uint64
	if len(f.segments) > 0 {
		start, end = f.segments[0].start, f.segments[len(f.segments)-1].end
	}
	if s := f.ehFrame(); s != nil && s.header != nil {
		const usualBytesPerFDE = 20
		sizeHint = usualBytesPerFDE * uint64(s.header.count)
	}
	c := compiler{locator: locator{file: f}, encoder: newEncoder(start, end, sizeHint)}
	visit := c.visit // a method value is allocated, so all extents share one
	for _, s := range f.segments {
		if c.position < s.start {
			c.encoder.set(c.position, Rule{})
		}
		for c.segment, c.position = s, s.start; c.position < s.end; {
			if err := c.compileExtent(visit); err != nil {
				return nil, fmt.Errorf("compile unwind table: %w", err)
			}
		}
	}
	if table := f.goTable(); table != nil {
		table.Trim()
	}
	return c.encoder.finish(end), nil
}

// compiler gives rules to the offsets of a segment in order. Those before position have theirs.
type compiler struct {
	locator locator
	encoder *encoder
	segment segment
	// limit is the end of the extent that is being visited.
	position, limit uint64
	changes         []change
}

// compileExtent compiles as far as one answer of the locator holds: most often a function, or the gap after it.
func (c *compiler) compileExtent(visit func(*Row) bool) error {
	address := c.position + c.segment.shift
	source, found, err := c.locator.locate(address)
	if err != nil {
		return err
	}
	if len(c.encoder.table.lines) > maxTableSize {
		return fmt.Errorf("table exceeds %d MB", maxTableSize>>20)
	}
	start := c.position
	if f, ok := source.(*frames); ok && !f.records.section.debug {
		c.compilePlain(f, start+min(c.locator.unrivalled, c.segment.end-start), c.locator.file.debugFrame() == nil)
		// That may have moved the window from under the FDE, so it is read again.
		f.forget()
		if c.position > start {
			return nil
		}
		if source, found, err = c.locator.locate(address); err != nil {
			return err
		}
	}
	c.limit = start + min(found.length, c.segment.end-start)
	var rest Rule
	if source != nil {
		c.encoder.startFunction()
		if err := source.rows(address, visit); errors.Is(err, errMalformed) {
			rest = otherRule
		} else if err != nil {
			return err
		}
	}
	if c.position < c.limit {
		c.encoder.set(c.position, rest)
		c.position = c.limit
	}
	return nil
}

// visit gives a row's rule to its offsets, and no rule to any gap before it.
func (c *compiler) visit(row *Row) bool {
	if row.Start > c.position+c.segment.shift {
		c.encoder.set(c.position, Rule{})
		if c.position = min(row.Start-c.segment.shift, c.limit); c.position == c.limit {
			return false
		}
	}
	c.encoder.set(c.position, row.Rule())
	c.position = min(row.End, c.limit+c.segment.shift) - c.segment.shift
	return c.position < c.limit
}
