package collector

import (
	"hash/maphash"
	"slices"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

// gathering is the harvests since the last Flush. Most often that is one, which needs no merging.
type gathering struct {
	only   *stack.Profile
	merger *export.Merger
}

func (g *gathering) add(profile *stack.Profile) {
	switch {
	case g.merger != nil:
		g.merger.Add(profile)
	case g.only == nil || len(g.only.Samples) == 0:
		g.only = profile
	case len(profile.Samples) > 0:
		g.merger = new(export.Merger)
		g.merger.Add(g.only)
		g.merger.Add(profile)
		g.only = nil
	}
}

func (g *gathering) take() *stack.Profile {
	defer func() { *g = gathering{} }()
	switch {
	case g.merger != nil:
		return g.merger.Profile()
	case g.only != nil:
		return g.only
	}
	return new(stack.Profile)
}

// distinct adds up the samples that have one owner and the same locations, and drops those with no value.
// There is a sample for each of all. Hand-overs, and one stack's several events, come as separate tallies.
func distinct(samples []stack.Sample, all []counted) []stack.Sample {
	type key struct {
		owner *owner
		hash  uint64
	}
	seed, indexes, kept := maphash.MakeSeed(), make(map[key]int, len(samples)), samples[:0]
	for i, sample := range samples {
		if slices.Max(sample.Values) == 0 {
			continue
		}
		pointers := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(sample.Stack))), len(sample.Stack)*int(unsafe.Sizeof(nowhere)))
		k := key{all[i].owner, maphash.Bytes(seed, pointers)}
		if index, known := indexes[k]; known && slices.Equal(kept[index].Stack, sample.Stack) {
			for column, value := range sample.Values {
				kept[index].Values[column] += value
			}
		} else {
			indexes[k], kept = len(kept), append(kept, sample)
		}
	}
	return slices.Clip(kept)
}
