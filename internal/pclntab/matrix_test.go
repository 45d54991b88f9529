//go:build matrix

package pclntab

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixGoTables(t *testing.T) {
	testkit.UseNewestGo(t)
	t.Run("lines", TestLinesEqualTheRuntimes)
	t.Run("switches", TestStackSwitches)
}
