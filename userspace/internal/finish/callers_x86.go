package finish

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/source"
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

// followCallers adds the callers of the last frame that the copy shows, from the kernel's walk by frame pointers. That
// walk reads the stack itself, and so follows Go from the scheduler's stack to the goroutine's. It is believed only
// through frames whose rows say that they keep a frame pointer. It reports whether it reached the first frame.
func (f *Finisher) followCallers(space *space, frames []stack.Frame, into *walked) bool {
	if len(space.Callers) == 0 {
		return false
	}
	last := &frames[len(frames)-1]
	at, record := f.shapeAt(space, last.Site()), last.FP
	if len(frames) == 2 && f.shapeAt(space, frames[0].Site()).popped {
		record, _ = space.Registers.Get(stack.RBP)
	}
	if at.inGo && record != last.SP+at.recordAt {
		return false
	}
	for _, address := range space.callersFrom(record) {
		if !at.framed || space.MappingAt(address-1) == nil {
			break
		}
		into.Frames = append(into.Frames, space.CodeFrame(address-1))
		at = f.shapeAt(space, address-1)
	}
	into.fillPointers(0)
	return at.first
}

// callersFrom returns the return addresses from a frame record on, or none if the kernel's walk did not pass it.
func (s *space) callersFrom(wanted uint64) []uint64 {
	record, _ := s.Registers.Get(stack.RBP)
	var words [frameRecordSize]byte
	for i := 1; i < len(s.Callers) && wanted != 0; i++ {
		if record == wanted {
			return s.Callers[i:]
		}
		if s.Read(record, words[:]) != nil || binary.LittleEndian.Uint64(words[8:]) != s.Callers[i] {
			break
		}
		record = binary.LittleEndian.Uint64(words[:])
	}
	return nil
}

func (f *Finisher) shapeAt(space *space, site uint64) shape {
	const maxShapes = 1 << 16
	m, _ := space.resolve(site)
	if m.Tables == nil {
		return shape{}
	}
	frame := space.CodeFrame(site)
	found, known := f.shapes[frame]
	if !known {
		if row, err := m.Tables.RowAt(uint64(frame.Offset())); err == nil {
			found = shapeOf(&row)
		}
		if f.shapes == nil || len(f.shapes) >= maxShapes {
			f.shapes = map[source.Frame]shape{}
		}
		f.shapes[frame] = found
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
