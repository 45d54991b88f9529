//go:build matrix

package interpreters_test

import (
	"os"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixPHP(t *testing.T) {
	t.Run("8.1", func(t *testing.T) { testPHP(t, testkit.Conda(t, "php-8.1", "php")) })
	t.Run("8.5", func(t *testing.T) {
		testPHP(t, testkit.Conda(t, "php-8.5", "php"))
		testJIT(t, testkit.Conda(t, "php-8.5", "php"))
	})
	if own := os.Getenv("STACKWEAVE_PHP"); own != "" {
		t.Run("own", func(t *testing.T) { testPHP(t, own) })
	}
}

func TestMatrixPerl(t *testing.T) {
	for version, suite := range map[string]string{"5.40": "trixie", "5.42": "sid"} {
		t.Run(version, func(t *testing.T) { testPerl(t, "../../tools/other-suite", "run", suite, "perl") })
	}
}
