package haskell_test

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
)

func TestParked(t *testing.T) {
	for _, way := range []string{"plain", "threaded"} {
		t.Run(way, func(t *testing.T) { testParked(t, way) })
	}
}

func testParked(t *testing.T, way string, args ...string) {
	program := build(t, "waits-"+way, "waits", append(ways[way], "testdata/Waits.hs")...)
	r := testkit.RecordEvents(t, append([]string{"-e", "parked", "--", program, "2000"}, args...)...)
	all := labelled.Stacks(t, r, "parked")
	all.RequireComplete(t, 0.99)
	for function, reason := range map[string]string{
		"onTake": "takeMVar", "onPut": "putMVar", "onRead": "readMVar", "onSTM": "STM",
		"onDelay": "threadDelay", "onInput": "I/O", "onBlackHole": "black hole",
	} {
		waited, waits := testkit.Waited(t, r.Summary, function), all.Matching(chain(function))
		waits.RequireNear(t, waited, 0.1, `;\[`+reason+`\]`)
		waits.RequireShare(t, 0.99, `;\[`+reason+`\]`)
		if way == "debug" || ghcIsAtLeast(t, 9, 6) {
			waits.RequireNear(t, waited*3/4, 0.1, ` thread_label=acme$`)
			waits.RequireNear(t, waited/4, 0.1, ` thread_label=zenith$`)
		}
	}
}
