package excerpt

import (
	"encoding/binary"
	"errors"

	"github.com/stackweave/stackweave/internal/cursor"
	"github.com/stackweave/stackweave/userspace/internal/object"
)

// maxStandInBytes is several times what the largest binary that gets an excerpt needs.
const maxStandInBytes = 16 << 20

// standIns has two numbers for each stretch of code, in order: the distance of its start from the one before, and the
// distance back from there to its stand-in plus one, or zero if it has none.
type standIns []byte

func standInsOf(file *object.File) (list standIns, ok bool) {
	tables, err := file.Tables()
	if err != nil {
		return nil, false
	}
	var previous uint64
	ok = file.Symbols.StandIns(tables.Functions(), func(start, standIn uint64) {
		var back uint64
		if standIn != 0 {
			back = start - standIn + 1
		}
		list, previous = binary.AppendUvarint(binary.AppendUvarint(list, start-previous), back), start
	})
	return list, ok && len(list) <= maxStandInBytes
}

// of returns the stand-in of each of some addresses, which are in order. An address that has none stands for itself.
func (s standIns) of(addresses []uint64) ([]uint64, error) {
	found, c := make([]uint64, 0, len(addresses)), cursor.Cursor{Data: s}
	var start, back uint64
	for len(found) < len(addresses) {
		next, nextBack := ^uint64(0), uint64(0)
		if c.More() {
			if next, nextBack = start+c.ULEB(), c.ULEB(); c.Overrun || next < start || nextBack > next {
				return nil, errors.New("its stand-ins are malformed")
			}
		}
		for _, address := range addresses[len(found):] {
			if address >= next && next != ^uint64(0) {
				break
			}
			if back != 0 {
				address = start - back + 1
			}
			found = append(found, address)
		}
		start, back = next, nextBack
	}
	return found, nil
}
