package cli

import (
	"fmt"
	"strings"

	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/stack"
)

// merged prints a call tree. Only a fork indents, so that a deep stack stays on the screen.
func (t dumpText) merged(processes []*inspect.Process, tree *stack.CallTree, mergeBy string) {
	for _, p := range processes {
		t.heading(p)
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
	for len(node.Children) == 1 && len(node.Threads) == 0 {
		node = node.Children[0]
		t.node(node, indent, indent)
	}
	if len(node.Threads) > 0 {
		t.line("%s=> %s: %s", indent, threadCount(len(node.Threads)), t.threadList(node.Threads))
	}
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

func (t treeText) threadList(threads []stack.ThreadID) string {
	names := make([]string, len(threads))
	for i, thread := range threads {
		if names[i] = idAndName(thread.TID, thread.Name); t.showPIDs {
			names[i] = fmt.Sprintf("%d/%s", thread.PID, names[i])
		}
	}
	return strings.Join(names, ", ")
}
