//go:build matrix

package golang_test

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixGoStacks(t *testing.T) {
	testkit.UseNewestGo(t)
	t.Run("runtime", TestRuntime)
	t.Run("cgo", TestCgo)
	t.Run("labels", TestLabels)
	t.Run("allocations", TestAllocationsWithoutProfiling)
	t.Run("samples", TestMemoryFromTheRuntimesSamples)
}
