package finish

import (
	"fmt"
	"slices"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// comparison holds the two walkers against each other, on the stacks that the kernel finished and handed over too.
type comparison struct {
	mutex            sync.Mutex
	compared, differ int
	example          string
}

func (c *comparison) add(inKernel, inGo *naming.Stack) {
	frames, incomplete := inGo.Frames, inGo.Incomplete
	if incomplete == stack.StackCopyEnded {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.compared++
	if incomplete != inKernel.Incomplete || !agree(frames, inKernel.Frames) || !slices.EqualFunc(inGo.Scripts, inKernel.Scripts, haveOneName) {
		const shown = 40
		c.differ++
		c.example = fmt.Sprintf(" The kernel gave %x %s, and Go %x %s.", inKernel.Frames[:min(shown, len(inKernel.Frames))],
			inKernel.Incomplete, frames[:min(shown, len(frames))], incomplete)
	}
}

func haveOneName(a, b *stack.Location) bool { return a == b || a.Name(0) == b.Name(0) }

// agree allows for the middle of a deep stack, of which a runtime's walk in the kernel may leave out more.
func agree(a, b []source.Frame) bool {
	if !slices.Contains(a, source.Elided) && !slices.Contains(b, source.Elided) {
		return slices.Equal(a, b)
	}
	return agreeToElision(a, b, func(_, i int) int { return i }) && agreeToElision(a, b, func(size, i int) int { return size - 1 - i })
}

func agreeToElision(a, b []source.Frame, index func(size, i int) int) bool {
	for i := range min(len(a), len(b)) {
		if x, y := a[index(len(a), i)], b[index(len(b), i)]; x != y || x == source.Elided {
			return x == source.Elided || y == source.Elided
		}
	}
	return false
}

// Notes says how the two walkers compare, if any stack was walked by both.
func (f *Finisher) Notes() []string {
	c := &f.comparison
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.compared == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The walkers differ on %d of %d stacks.%s", c.differ, c.compared, c.example)}
}
