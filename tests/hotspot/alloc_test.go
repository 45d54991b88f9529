package hotspot_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// The heap is small so that there are many buffers to fill, whatever memory the machine has.
func (j jdk) testAllocations(t *testing.T) {
	r := testkit.RecordMemory(t, slices.Concat([]string{"-e", "alloc", "--"}, j.command("-Xmx64m", "shop.Allocate"))...)
	var small, medium, large int64
	if _, err := fmt.Sscan(r.Stdout, &small, &medium, &large); err != nil {
		t.Fatal(r.Stdout, r.Summary)
	}
	bytes := r.Select(t, "alloc")
	t.Log(r.Stdout, r.Summary, bytes)
	for method, want := range map[string]int64{"small": small, "medium": medium, "large": large} {
		bytes.RequireNear(t, want, 0.15, launched+`;shop\.Allocate\.main;shop\.Allocate\.`+method+`$`)
	}
	testkit.RequireNoHeap(t, "a JVM does not say", j.command("shop.Allocate")...)
}
