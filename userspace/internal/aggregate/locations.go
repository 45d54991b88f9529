package aggregate

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// rareLocation is the number of the marker that stands for stacks which were all dropped.
const rareLocation = 0

var (
	rare  = stack.NewMarker("rare")
	seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
)

// fingerprint stands in for a location's content, which would double the memory that its names take.
type fingerprint [2]uint64

// locations numbers the distinct locations.
type locations struct {
	addresses bool
	numbering[fingerprint]
	// list has the location of each number, unless packed is there to hold them.
	list   []*stack.Location
	packed *packed
	// deferred counts those that are, and standIns those of them that are stand-ins.
	deferred, standIns int
	scratch            []byte
}

func newLocations(addresses, isPacked bool) locations {
	l := locations{addresses: addresses}
	if isPacked {
		l.packed = new(packed)
	}
	l.intern(rare)
	return l
}

// restart begins anew, and returns the keys and the locations that there were.
func (l *locations) restart() ([]fingerprint, []*stack.Location) {
	keys, list := l.keys, l.all()
	*l = newLocations(l.addresses, l.packed != nil)
	return keys, list
}

// all returns the location of each number.
func (l *locations) all() []*stack.Location {
	if l.packed != nil {
		return l.packed.unpack()
	}
	return l.list
}

func (l *locations) intern(location *stack.Location) uint32 {
	key := l.fingerprint(location)
	if number, known := l.find(key); known {
		return number
	}
	if !l.addresses && !location.IsDeferred() {
		location = stacktable.Reduce(location)
	}
	return l.add(key, location)
}

// add takes a location that has been reduced.
func (l *locations) add(key fingerprint, location *stack.Location) uint32 {
	number, added := l.number(key)
	if !added {
		return number
	}
	if l.packed != nil {
		l.packed.add(location)
	} else {
		l.list = append(l.list, location)
	}
	if location.IsDeferred() {
		if l.deferred++; location.Object.StandIns {
			l.standIns++
		}
	}
	return number
}

// keep forgets the locations that are not used, and returns the new numbers of the rest. Their order stays.
func (l *locations) keep(used []bool) (moved []uint32) {
	keys, list := l.restart()
	moved = make([]uint32, len(list))
	for i, location := range list {
		if used[i] {
			moved[i] = l.add(keys[i], location)
		}
	}
	return moved
}

func (l *locations) fingerprint(location *stack.Location) fingerprint {
	word, address := binary.LittleEndian.AppendUint64, location.Address
	if !l.addresses {
		address = stacktable.ReducedAddress(location)
	}
	key := word(append(l.scratch[:0], byte(location.Kind), 0), address)
	if location.Approximate {
		key[1] = '~'
	}
	if object := location.Object; object != nil {
		key = append(append(append(append(key, object.Path...), 0), object.BuildID...), 0)
		key = append(key, object.Excerpt...)
		if l.addresses {
			key = word(word(word(append(key, object.FileHash...), object.Start), object.Limit), object.Offset)
			if object.StandIns {
				key = append(key, 1)
			}
		}
	}
	for i := range location.Lines {
		line := &location.Lines[i]
		if key = append(append(key, line.Function...), 0); l.addresses {
			key = word(word(append(key, line.File...), uint64(line.Line)), uint64(line.Column))
		}
	}
	if l.addresses {
		key = word(key, location.FunctionStart)
	}
	l.scratch = key
	return fingerprint{maphash.Bytes(seeds[0], key), maphash.Bytes(seeds[1], key)}
}
