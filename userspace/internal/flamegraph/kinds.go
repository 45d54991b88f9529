package flamegraph

import (
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// kind is the name and the colour of one kind of frame.
type kind struct {
	Name       string `json:"name"`
	Hue        int    `json:"hue"`
	Saturation int    `json:"saturation"`
}

// kinds is all that the page and the picture know of kinds: a new one needs only a row here. The legend lists those
// that a profile has. The page tells "kernel", "marker", "Haskell" and "process" by their names.
var kinds = [...]kind{
	stack.Native:       {"native", 36, 88},
	stack.Kernel:       {"kernel", 4, 72},
	stack.Go:           {"Go", 190, 66},
	stack.Haskell:      {"Haskell", 268, 64},
	stack.JIT:          {"JIT", 112, 46},
	stack.Marker:       {"marker", 0, 0},
	stack.Script:       {"script", 152, 58},
	stacktable.Process: {"process", 216, 26},
}
