package collector

import (
	"fmt"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/stack"
)

// comparison holds the two walkers against each other, on the stacks that the kernel finished and handed over too.
type comparison struct {
	mutex            sync.Mutex
	compared, differ int
	example          string
}

func (c *comparison) add(inKernel *kernel.Stack, frames []kernel.Frame, incomplete stack.Reason) {
	if incomplete == stack.StackCopyEnded {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.compared++
	if incomplete != inKernel.Incomplete || !agree(frames, inKernel.Frames) {
		const shown = 40
		c.differ++
		c.example = fmt.Sprintf(" The kernel gave %x %s, and Go %x %s.", inKernel.Frames[:min(shown, len(inKernel.Frames))],
			inKernel.Incomplete, frames[:min(shown, len(frames))], incomplete)
	}
}

// agree allows for the middle of a deep Haskell stack, of which the kernel leaves out whole chunks.
func agree(a, b []kernel.Frame) bool {
	if !slices.Contains(a, kernel.Elided) && !slices.Contains(b, kernel.Elided) {
		return slices.Equal(a, b)
	}
	return agreeToElision(a, b, func(_, i int) int { return i }) && agreeToElision(a, b, func(size, i int) int { return size - 1 - i })
}

func agreeToElision(a, b []kernel.Frame, index func(size, i int) int) bool {
	for i := range min(len(a), len(b)) {
		if x, y := a[index(len(a), i)], b[index(len(b), i)]; x != y || x == kernel.Elided {
			return x == kernel.Elided || y == kernel.Elided
		}
	}
	return false
}

func (c *comparison) notes() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.compared == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The walkers differ on %d of %d stacks.%s", c.differ, c.compared, c.example)}
}
