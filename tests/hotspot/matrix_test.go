//go:build matrix

package hotspot_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixJava(t *testing.T) {
	for _, version := range []int{8, 11, 21, 25} {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			testJDK(t, newJDK(t, testkit.Conda(t, fmt.Sprint("java-", version), "javac"), version))
		})
	}
}
