package inspect

import (
	"slices"
	"testing"
)

func TestOrderByID(t *testing.T) {
	for _, ids := range [][]uint64{{3, 1, 2}, {1 << 63, 5, 1<<62 + 1}} {
		if got := orderByID([]foundGoroutine{{id: ids[0]}, {id: ids[1]}, {id: ids[2]}}); !slices.Equal(got, []uint64{1, 2, 0}) {
			t.Errorf("the order of %v is %v", ids, got)
		}
	}
}
