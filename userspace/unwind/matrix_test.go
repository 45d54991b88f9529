//go:build matrix

package unwind_test

import "testing"

func TestMatrixEuStack(t *testing.T) {
	usual := *points
	*points = 1000
	t.Cleanup(func() { *points = usual })
	TestFramesEqualEuStacks(t)
}
