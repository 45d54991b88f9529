package perl

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "perl_build", description{})
}

func FuzzChain(f *testing.F) {
	f.Add([]byte{1})
	f.Add([]byte{1, 1, 0, 9, 2, 1, 3, 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		b := &build{description: description{Statement: testkit.HeapStart, Level: testkit.HeapStart + 8}}
		in := &runtimes.Instance{Build: b, Memory: testkit.Heap(data), Codes: new(runtimes.Codes)}
		for _, run := range b.Chain(in, new(stack.Registers)).Runs {
			if len(run.Frames) == 0 || len(run.Frames) > maxSteps {
				t.Fatalf("a run of %d frames", len(run.Frames))
			}
			for location := range in.Locations(source.Run{Frames: run.Frames[:min(len(run.Frames), 8)]}, nil) {
				if len(location.Name(0)) > 8*maxTextBytes {
					t.Fatalf("a name of %d bytes", len(location.Name(0)))
				}
			}
		}
	})
}
