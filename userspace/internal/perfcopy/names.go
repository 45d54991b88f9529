package perfcopy

import (
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// samples names the stacks.
func (s *stacks) samples() []stack.Sample {
	locations := s.locations()
	samples := make([]stack.Sample, 0, len(s.values))
	for key, values := range s.values {
		sample := stack.Sample{Values: values, Process: key.processName, PID: key.pid, Thread: key.threadName, TID: key.tid}
		for places := []byte(key.places); len(places) > 0; {
			index, size := binary.Uvarint(places)
			sample.Stack, places = append(sample.Stack, locations[index]), places[size:]
		}
		if key.incomplete != "" {
			sample.Stack = append(sample.Stack, key.incomplete.Marker())
		}
		samples = append(samples, sample)
	}
	return samples
}

// locations names every place, all those of one file or process at once.
func (s *stacks) locations() []*stack.Location {
	groups := map[place][]uint64{}
	for p := range s.places {
		group := place{file: p.file, jit: p.jit}
		groups[group] = append(groups[group], p.address)
	}
	locations := make([]*stack.Location, len(s.places))
	for group, addresses := range groups {
		var found []*stack.Location
		switch {
		case group.file != nil:
			found = group.file.Symbols.LocateAll(addresses)
			group.file.Release()
		case group.jit != nil:
			found = group.jit.locate(addresses)
		default:
			found = locateKernel(addresses)
		}
		for i, address := range addresses {
			locations[s.places[place{group.file, group.jit, address}]] = found[i]
		}
	}
	return locations
}

func locateKernel(addresses []uint64) (found []*stack.Location) {
	kernel := symbolize.NewKernel()
	defer kernel.Close()
	for _, address := range addresses {
		found = append(found, kernel.Locate(address))
	}
	return found
}
