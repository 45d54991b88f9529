package perl

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/runtimestest"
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
		runtimestest.RequireBoundedChain(t, b, data, new(stack.Registers), maxSteps, maxTextBytes)
	})
}
