package cli

import (
	"fmt"

	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/internal/fold"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/stack"
)

// merged prints a call tree. Only a fork indents, so that a deep stack stays on the screen.
func (t dumpText) merged(processes []*inspect.Process, tree *stack.CallTree, mergeBy string) {
	for _, p := range processes {
		t.heading(p)
		t.stuckThreads(p.Haskell)
	}
	t.line("")
	t.line("%s, merged by %s", threadCount(tree.Count), mergeBy)
	treeText{t, mergeBy, len(processes) > 1}.below(tree, "")
}

type treeText struct {
	dumpText
	mergeBy  string
	showPIDs bool
}

func (t treeText) below(node *stack.CallTree, indent string) {
	node = t.chain(node, indent)
	t.threads(node.Threads, indent)
	for i, child := range node.Children {
		first, rest := indent+"├─ ", indent+"│  "
		if i == len(node.Children)-1 {
			first, rest = indent+"└─ ", indent+"   "
		}
		t.node(child, first, rest)
		t.below(child, rest)
	}
}

// node shows only what all the merged calls have in common. So variables are shown where a thread is alone.
func (t treeText) node(node *stack.CallTree, first, rest string) {
	call := node.Call
	text := call.Name()
	if node.Count == 1 {
		text += t.argumentList(call)
	}
	switch {
	case call.Location.Kind == stack.Marker:
	case t.mergeBy == "address":
		text = fmt.Sprintf("%#012x  %s%s", call.PC, text, callPlace(call))
	case t.mergeBy == "offset":
		text += callPlace(call)
	case t.mergeBy == "line":
		text += sourcePlace(call.Line(), false)
	}
	t.line("%s%d  %s", first, node.Count, text)
	if node.Count == 1 {
		t.variables(rest+detailIndent, call)
	}
}

// threads lists those that end at a node. Where all are wanted, it takes as many lines as that needs.
func (t treeText) threads(threads []stack.ThreadID, indent string) {
	start := indent + "=> " + threadCount(len(threads)) + ": "
	for len(threads) > 0 {
		count := len(threads)
		if t.all {
			count = min(count, listed)
		}
		t.line("%s%s", start, t.list(count, func(i int) string {
			if t.showPIDs {
				return fmt.Sprintf("%d/%s", threads[i].PID, idAndName(threads[i].TID, threads[i].Name))
			}
			return idAndName(threads[i].TID, threads[i].Name)
		}))
		threads, start = threads[count:], indent+"   "
	}
}

// chain prints the nodes below one for as long as there is no fork, and returns the last.
func (t treeText) chain(node *stack.CallTree, indent string) *stack.CallTree {
	type place struct {
		location *stack.Location
		index    int
	}
	var nodes []*stack.CallTree
	var places []place
	for len(node.Children) == 1 && len(node.Threads) == 0 {
		if node = node.Children[0]; t.all || !haskell.IsLink(node.Call.Frame) {
			nodes, places = append(nodes, node), append(places, place{node.Call.Location, node.Call.Index})
		}
	}
	var repeats []fold.Repeat
	if !t.all {
		repeats = fold.Repeats(places)
	}
	for i := 0; i < len(nodes); i++ {
		if len(repeats) > 0 && i == repeats[0].Start {
			t.line("%s[%s]", indent, repetition(repeats[0].Period, repeats[0].Times))
			i, repeats = repeats[0].End, repeats[1:] // one more round follows a repeat
		}
		t.node(nodes[i], indent, indent)
	}
	return node
}
