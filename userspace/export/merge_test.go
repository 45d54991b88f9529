package export

import (
	"reflect"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

func TestMergeAddsEqualSamplesAndLeavesItsInputs(t *testing.T) {
	first, later, want := shop(), shop(), shop()
	later.Start = later.Start.Add(time.Minute)
	want.Duration += time.Minute
	for column := range want.Types {
		scaleColumn(want.Samples, column, 2)
	}
	if got := Merge(later, first); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if !reflect.DeepEqual(later.Samples, shop().Samples) {
		t.Error("an input was changed")
	}
}

func TestMergeMatchesEventsByNameAndWeighsRates(t *testing.T) {
	one := func(values []int64, types ...stack.SampleType) *stack.Profile {
		return &stack.Profile{Types: types, Samples: []stack.Sample{{Process: "a", Values: values}}}
	}
	clock := func(period time.Duration) stack.SampleType {
		return stack.SampleType{Event: "cpu-clock", Unit: "samples", Period: period}
	}
	faults := stack.SampleType{Event: "page-faults", Unit: "count"}
	got := Merge(one([]int64{3}, clock(10)), one([]int64{7, 2}, faults, clock(100)), one([]int64{1}, clock(10)))
	if len(got.Samples) != 1 || !reflect.DeepEqual(got.Samples[0].Values, []int64{240, 7}) || got.Types[0].Unit != "nanoseconds" {
		t.Errorf("got %+v", got)
	}
}
