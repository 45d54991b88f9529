package haskell_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// allocations records testdata/Allocate.hs, holds the total against the runtime's, and returns what each way allocated.
func allocations(t *testing.T, way string, tolerance float64, args ...string) (bytes testkit.Folded, boxes, pairs, buffers int64) {
	t.Helper()
	program := build(t, "allocate-"+way, "allocate", append(ways[way], "testdata/Allocate.hs")...)
	r := testkit.RecordMemory(t, slices.Concat([]string{"-e", "alloc", "--", program, "+RTS", "-A1m", "-s", "-RTS"}, args)...)
	stated := regexp.MustCompile(`([\d,]+) bytes allocated in the heap`).FindStringSubmatch(r.Summary)
	if _, err := fmt.Sscan(r.Stdout, &boxes, &pairs, &buffers); err != nil || stated == nil {
		t.Fatal(r.Stdout, r.Summary)
	}
	total, _ := strconv.ParseInt(strings.ReplaceAll(stated[1], ",", ""), 10, 64)
	bytes = r.Select(t, "alloc")
	t.Log(total, boxes, pairs, buffers, bytes.Total(), "\n", bytes)
	bytes.RequireNear(t, total, tolerance, ``)
	bytes.RequireComplete(t, 0.97)
	return bytes, boxes, pairs, buffers
}

func TestAllocations(t *testing.T) {
	for way, args := range map[string][]string{"plain": {"1", "8000", "100000"}, "dynamic": {"2", "4000", "100000", "+RTS", "-N2", "-qg"}} {
		t.Run(way, func(t *testing.T) {
			bytes, boxes, pairs, buffers := allocations(t, way, 0.05, args...)
			// Of two capabilities, the slower seldom fills its nursery, and has only the timer's samples.
			tolerance := map[string]float64{"plain": 0.15, "dynamic": 0.35}[way]
			bytes.RequireNear(t, boxes, tolerance, chain("boxes")+`$`)
			bytes.RequireNear(t, pairs, tolerance, chain("pairs")+`$`)
			bytes.RequireNear(t, buffers, tolerance, chain("buffers")+`(;newPinnedByteArray#)?$`)
			bytes.RequireNear(t, buffers, 0.1, chain("buffers")+`;newPinnedByteArray#$`)
			testkit.RequireNoHeap(t, "GHC's collector", build(t, "allocate-"+way, "allocate"))
		})
	}
}

// Large objects then cause every collection, and must not be charged for the small ones.
func TestAllocationsThatAreMostlyLarge(t *testing.T) {
	// The small ones, which are a third, have only as many samples as the runtime's timer has ticks.
	bytes, _, _, buffers := allocations(t, "plain", 0.35, "1", "2000", "1200000")
	bytes.RequireNear(t, buffers, 0.05, chain("buffers")+`;newPinnedByteArray#$`)
}

func TestAllocationsOfAStrippedProgram(t *testing.T) {
	bytes, boxes, _, _ := allocations(t, "stripped", 0.05, "1", "4000", "100000")
	byLeaf := testkit.Folded{}
	for stack, value := range bytes {
		byLeaf[stack[strings.LastIndexByte(stack, ';'):]] += value
	}
	if most := slices.Max(slices.Collect(maps.Values(byLeaf))); most < boxes*85/100 || most > boxes*115/100 {
		t.Errorf("no function has the %d bytes of boxes:\n%s", boxes, byLeaf)
	}
}
