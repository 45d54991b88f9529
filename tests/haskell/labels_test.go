package haskell_test

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
)

// Before GHC 9.6 a thread does not point at its label, and what lies in that place must not be taken for one.
func TestThreadLabels(t *testing.T) { testThreadLabels(t, "threaded") }

func testThreadLabels(t *testing.T, way string) {
	program := build(t, "labels-"+way, "labels", append(ways[way], "testdata/Labels.hs")...)
	r := testkit.RecordEvents(t, "-F", "1999", "-e", "cpu-clock,off-cpu", "--", program, "4000000")
	all := labelled.Stacks(t, r, "cpu-clock")
	all.Matching(`Main\.(\$w)?unlabelled`).RequireShare(t, 1, `^\S+$`)
	if !ghcIsAtLeast(t, 9, 6) {
		all.RequireShare(t, 1, `^[^=]+$`)
		return
	}
	all.Matching(`Main\.(\$w)?pay`).RequireShare(t, 0.97, ` thread_label=pay$`)
	all.Matching(`Main\.(\$w)?browse`).RequireShare(t, 0.97, ` thread_label=browse$`)
	all.RequireNear(t, all.Matching(`=pay$`).Total()/3, 0.3, `=browse$`)
	labelled.Stacks(t, r, "off-cpu").Matching(`;usleep`).RequireShare(t, 1, ` thread_label=x{63}$`)
}
