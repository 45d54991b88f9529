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
	if incomplete != inKernel.Incomplete || !slices.Equal(frames, inKernel.Frames) {
		const shown = 40
		c.differ++
		c.example = fmt.Sprintf(" The kernel gave %x %s, and Go %x %s.", inKernel.Frames[:min(shown, len(inKernel.Frames))],
			inKernel.Incomplete, frames[:min(shown, len(frames))], incomplete)
	}
}

func (c *comparison) notes() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.compared == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The walkers differ on %d of %d stacks.%s", c.differ, c.compared, c.example)}
}
