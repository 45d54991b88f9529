package beam

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "beam_build", description{})
}
