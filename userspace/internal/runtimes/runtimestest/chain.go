package runtimestest

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// RequireBoundedChain walks a chain in memory that holds anything, and names the first frames of each run. It fails
// for a run that is empty or has more than maxFrames, and for a name that no texts of maxTextBytes could make.
func RequireBoundedChain(t *testing.T, build runtimes.Interpreter, heap testkit.Heap, registers *stack.Registers, maxFrames, maxTextBytes int) {
	t.Helper()
	in := &runtimes.Instance{Build: build, Memory: heap, Codes: new(runtimes.Codes)}
	for _, run := range build.Chain(in, registers).Runs {
		if len(run.Frames) == 0 || len(run.Frames) > maxFrames {
			t.Fatalf("a run of %d frames", len(run.Frames))
		}
		for location := range in.Locations(source.Run{Frames: run.Frames[:min(len(run.Frames), 8)]}, nil) {
			if len(location.Name(0)) > 8*maxTextBytes {
				t.Fatalf("a name of %d bytes", len(location.Name(0)))
			}
		}
	}
}
