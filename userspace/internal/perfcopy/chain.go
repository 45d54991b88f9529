package perfcopy

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
)

// frameRecordSize is that of a saved rbp and the return address above it.
const frameRecordSize = 16

// shape is what a row says about the frame pointer.
type shape struct {
	first bool
	// framed says that rbp points at the frame's record. In Go code that is rsp + recordAt, once the prologue is over.
	framed, inGo bool
	recordAt     uint64
	// popped says that rbp is the caller's again. Its slot is below rsp, and so not in the copy.
	popped bool
}

// followChain adds the callers of the last frame that the copy shows, from the kernel's walk by frame pointers. That
// walk reads the stack itself, and so follows Go from the scheduler's stack to the goroutine's. It is believed only
// through frames whose rows say that they keep a frame pointer. It reports whether it reached the first frame.
func (s *stacks) followChain(taken copied, frames []stack.Frame) bool {
	last := &frames[len(frames)-1]
	at, record := s.shapeAt(taken.placeOf(last.Site())), last.FP
	if len(frames) == 2 && s.shapeAt(taken.placeOf(frames[0].Site())).popped {
		record, _ = taken.registers.Get(stack.RBP)
	}
	if at.inGo && record != last.SP+at.recordAt {
		return false
	}
	for _, address := range taken.chainFrom(record) {
		if !at.framed || taken.process.mappingAt(address-1) == nil {
			break
		}
		caller := taken.placeOf(address - 1)
		s.appendPlace(caller)
		at = s.shapeAt(caller)
	}
	return at.first
}

// chainFrom returns the return addresses from a frame record on, or none if the kernel's walk did not pass it.
func (c copied) chainFrom(wanted uint64) []uint64 {
	record, _ := c.registers.Get(stack.RBP)
	var words [frameRecordSize]byte
	for i := 1; i < len(c.chain) && wanted != 0; i++ {
		if record == wanted {
			return c.chain[i:]
		}
		if c.Read(record, words[:]) != nil || binary.LittleEndian.Uint64(words[8:]) != c.chain[i] {
			break
		}
		record = binary.LittleEndian.Uint64(words[:])
	}
	return nil
}

func (s *stacks) shapeAt(p place) shape {
	if p.file == nil {
		return shape{}
	}
	found, known := s.shapes[p]
	if !known {
		if tables, err := p.file.Tables(); err == nil {
			if row, err := tables.RowAt(p.address); err == nil {
				found = shapeOf(&row)
			}
		}
		s.shapes[p] = found
	}
	return found
}

func shapeOf(row *unwindtables.Row) shape {
	rule := row.Rule()
	savesRBP := row.Registers[stack.RBP] == unwindtables.Recipe{Kind: unwindtables.AtCFA, Offset: -frameRecordSize}
	// Go's rows count from rsp although it keeps frame pointers. No other code loses its caller's rbx.
	if rule.Kind == unwindtables.RuleSP && row.Registers[stack.RBX].Kind == unwindtables.Undefined {
		return shape{framed: savesRBP, inGo: true, recordAt: uint64(rule.Offset) - frameRecordSize}
	}
	return shape{
		first:  rule.Kind == unwindtables.RuleEnd,
		framed: savesRBP && rule.Kind == unwindtables.RuleBP && rule.Offset == frameRecordSize,
		popped: savesRBP && rule.Kind == unwindtables.RuleSP && rule.Offset < frameRecordSize,
	}
}
