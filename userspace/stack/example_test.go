package stack_test

import (
	"fmt"
	"strings"

	"github.com/stackweave/stackweave/userspace/stack"
)

// backtrace makes a backtrace of functions, innermost first.
func backtrace(functions ...string) *stack.Backtrace {
	var b stack.Backtrace
	for _, function := range functions {
		b.Frames = append(b.Frames, stack.Frame{Location: &stack.Location{Lines: []stack.Line{{Function: function}}}})
	}
	return &b
}

func printTree(tree *stack.CallTree, indent string) {
	for _, child := range tree.Children {
		fmt.Printf("%s%s: %d\n", indent, child.Call.Name(), child.Count)
		printTree(child, indent+"  ")
	}
}

func ExampleCallTree() {
	failed := backtrace("lock")
	failed.Incomplete = stack.NoUnwindInfo

	var tree stack.CallTree
	for tid, b := range []*stack.Backtrace{failed, backtrace("read", "serve"), backtrace("lock", "serve"), backtrace("lock", "serve")} {
		tree.Add(stack.ThreadID{TID: tid}, b, stack.SameFunction)
	}
	printTree(&tree, "")
	// Output:
	// serve: 3
	//   lock: 2
	//   read: 1
	// [incomplete: no unwind info]: 1
	//   lock: 1
}

// A comparison of your own can merge, say, all instances of a template.
func ExampleCallTree_Add() {
	sameTemplate := func(a, b stack.Call) bool {
		x, _, _ := strings.Cut(a.Name(), "<")
		y, _, _ := strings.Cut(b.Name(), "<")
		return x == y
	}
	var tree stack.CallTree
	tree.Add(stack.ThreadID{TID: 1}, backtrace("sort<int>", "main"), sameTemplate)
	tree.Add(stack.ThreadID{TID: 2}, backtrace("sort<long>", "main"), sameTemplate)
	printTree(&tree, "")
	// Output:
	// main: 2
	//   sort<int>: 2
}
