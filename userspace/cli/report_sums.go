package cli

import (
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// checkSums refuses files that would overflow when they are added up or compared. Each by itself was checked as it was read.
func checkSums(profiles, bases []*stack.Profile) error {
	var types []stack.SampleType
	for _, p := range slices.Concat(profiles, bases) {
		types = append(types, p.Types...)
	}
	for i, t := range types {
		if stacktable.Find(types, t) < i {
			continue
		}
		// An event that was sampled at several rates is added up as time.
		asTime := slices.ContainsFunc(types, func(other stack.SampleType) bool {
			return other.Event == t.Event && stacktable.Nanoseconds(other) != stacktable.Nanoseconds(t)
		})
		above, below := extremes(profiles, t, asTime)
		baseAbove, baseBelow := extremes(bases, t, asTime)
		for _, pair := range [...][2]*big.Int{{above, below}, {baseAbove, baseBelow}, {above, baseBelow}, {below, baseAbove}} {
			if !new(big.Int).Add(pair[0], pair[1]).IsInt64() {
				return fmt.Errorf("the files' values of %s add up to more than %d", t.Event, math.MaxInt64)
			}
		}
	}
	return nil
}

// extremes returns how far above and below zero a sum of some of an event's values can lie.
func extremes(profiles []*stack.Profile, event stack.SampleType, asTime bool) (above, below *big.Int) {
	above, below = new(big.Int), new(big.Int)
	for _, p := range profiles {
		for column, t := range p.Types {
			if stacktable.Find(p.Types[column:column+1], event) < 0 {
				continue
			}
			var positive, negative int64
			for _, sample := range p.Samples {
				positive, negative = positive+max(sample.Values[column], 0), negative-min(sample.Values[column], 0)
			}
			scale := big.NewInt(1)
			if asTime {
				scale.SetInt64(max(stacktable.Nanoseconds(t), 1))
			}
			above.Add(above, new(big.Int).Mul(big.NewInt(positive), scale))
			below.Add(below, new(big.Int).Mul(big.NewInt(negative), scale))
		}
	}
	return above, below
}
