//go:build matrix

package ruby_test

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixRuby(t *testing.T) {
	testkit.NeedRoot(t)
	for _, version := range []string{"3.2", "3.3", "3.4", "4.0"} {
		t.Run(version, func(t *testing.T) {
			r := ruby{version, []string{testkit.Conda(t, "ruby-"+version, "ruby"), "--disable-gems"}}
			t.Run("oracle", func(t *testing.T) { testOwnWord(t, r) })
			t.Run("sleepers", func(t *testing.T) { testSleepers(t, r) })
			t.Run("churn", func(t *testing.T) { testChurn(t, r) })
			t.Run("chains", func(t *testing.T) { testChains(t, r) })
			// conda-forge builds 3.2 without YJIT.
			if version != "3.2" {
				t.Run("yjit", func(t *testing.T) { testChains(t, ruby{version, r.with("--yjit", "--yjit-call-threshold=1")}) })
			}
		})
	}
}
