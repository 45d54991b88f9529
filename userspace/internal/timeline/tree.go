package timeline

import (
	"slices"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Frame is one name in a stack, at one line. Its text is printable.
type Frame struct {
	Name, File, Object string
	Line               int
	Kind               stack.Kind
}

// Node is a frame with its callers. It comes after its parent, which is negative for a first frame.
type Node struct{ Parent, Frame int32 }

// Tree is the stacks that a timeline's moments use, with their inlined calls unfolded and their callers shared.
type Tree struct {
	Frames []Frame
	Nodes  []Node
	// Leaves has the node of each of the timeline's stacks, or a negative number if it is empty or unused.
	Leaves []int32
}

// NewTree builds a timeline's tree. It has nothing of the moments that were filtered out.
func NewTree(t *stack.Timeline) *Tree {
	used := make([]bool, len(t.Stacks))
	for _, m := range t.Moments {
		used[m.Stack], used[m.WakerStack] = true, true
	}
	tree := &Tree{Leaves: make([]int32, len(t.Stacks))}
	frames, nodes, unfolded := map[Frame]int32{}, map[Node]int32{}, map[*stack.Location][]int32{}
	for i, locations := range t.Stacks {
		if tree.Leaves[i] = -1; !used[i] {
			continue
		}
		for _, location := range slices.Backward(locations) {
			if unfolded[location] == nil {
				for call := location.Depth() - 1; call >= 0; call-- {
					unfolded[location] = append(unfolded[location], Number(frames, &tree.Frames, frameOf(location, call)))
				}
			}
			for _, frame := range unfolded[location] {
				tree.Leaves[i] = Number(nodes, &tree.Nodes, Node{tree.Leaves[i], frame})
			}
		}
	}
	return tree
}

func frameOf(location *stack.Location, call int) Frame {
	frame := Frame{Name: printable.String(location.Name(call)), Kind: location.Kind}
	if location.Object != nil {
		frame.Object = printable.String(location.Object.Path)
	}
	if call < len(location.Lines) {
		frame.File, frame.Line = printable.String(location.Lines[call].File), location.Lines[call].Line
	}
	return frame
}

// Number returns a key's index in a list, to which it adds the key if that is new. numbers is the list's inverse.
func Number[K comparable](numbers map[K]int32, list *[]K, key K) int32 {
	number, known := numbers[key]
	if !known {
		number = int32(len(*list))
		numbers[key], *list = number, append(*list, key)
	}
	return number
}

// Path returns the frames of one of the timeline's stacks, outermost first.
func (t *Tree) Path(index int32) (frames []int32) {
	for node := t.Leaves[index]; node >= 0; node = t.Nodes[node].Parent {
		frames = append(frames, t.Nodes[node].Frame)
	}
	slices.Reverse(frames)
	return frames
}
