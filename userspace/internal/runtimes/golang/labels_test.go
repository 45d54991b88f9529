package golang

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "golang_build", description{})
}
