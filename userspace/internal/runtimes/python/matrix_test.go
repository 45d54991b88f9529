//go:build matrix

package python

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixPythonChainAtEveryInstruction(t *testing.T) {
	for _, version := range []string{"3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t"} {
		t.Run(version, func(t *testing.T) { testEveryInstruction(t, testkit.Conda(t, "python-"+version, "python3")) })
	}
}
