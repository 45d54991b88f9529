package stack

import "slices"

// Call is one function's activation: a symbolized frame, or a call that was inlined into it.
type Call struct {
	*Frame
	// Index selects one of the lines of the frame's location.
	Index int
}

// Name returns the function's name as the folded format spells it.
func (c Call) Name() string { return c.Location.Name(c.Index) }

// Line returns the function and its place in the source, as far as they are known.
func (c Call) Line() Line {
	if c.Index >= len(c.Location.Lines) {
		return Line{}
	}
	return c.Location.Lines[c.Index]
}

// Variables returns the call's return value, parameters and variables, as far as they were read.
// It is nil where they were not asked for, or no debug information describes the function.
func (c Call) Variables() []Variable {
	if c.Index >= len(c.Frame.Variables) {
		return nil
	}
	return c.Frame.Variables[c.Index]
}

// Inlined reports whether the call shares its caller's machine frame.
func (c Call) Inlined() bool { return c.Index < c.Location.Depth()-1 }

// Calls returns the calls of a symbolized backtrace, innermost first.
func (b *Backtrace) Calls() []Call {
	calls := make([]Call, 0, len(b.Frames))
	for i := range b.Frames {
		for index := range b.Frames[i].Location.Depth() {
			calls = append(calls, Call{&b.Frames[i], index})
		}
	}
	return calls
}

// SameAddress holds for calls at one run-time address.
func SameAddress(a, b Call) bool { return a.PC == b.PC && SameOffset(a, b) }

// SameOffset holds for calls at one place in one file, wherever it is loaded.
func SameOffset(a, b Call) bool {
	x, y := a.Location.Object, b.Location.Object
	if a.Index != b.Index || a.Location.Address != b.Location.Address {
		return false
	}
	if x == nil || y == nil {
		return x == y && SameFunction(a, b) && a.Line().Line == b.Line().Line
	}
	return x.BuildID == y.BuildID && (x.BuildID != "" || x.Path == y.Path)
}

// SameFunction holds for calls of functions with one name.
func SameFunction(a, b Call) bool { return a.Name() == b.Name() }

// SameLine holds for calls on one source line of one function.
func SameLine(a, b Call) bool {
	x, y := a.Line(), b.Line()
	return x.Line == y.Line && x.File == y.File && SameFunction(a, b)
}

// ThreadID names a thread in a call tree.
type ThreadID struct {
	PID, TID int
	Name     string
}

// CallTree merges backtraces from their outermost calls inwards. The zero value is an empty tree. Its root has no call.
type CallTree struct {
	// Call is the first of the calls that were merged here.
	Call Call
	// Count is the number of threads here and below.
	Count int
	// Threads are those whose innermost call is this one.
	Threads []ThreadID
	// Incomplete is set on the marker that heads the backtraces which failed for that reason, and on all nodes below.
	Incomplete Reason
	// Children are in order of falling count.
	Children []*CallTree
}

// Add merges a symbolized backtrace into the tree. Two calls with one parent become one node if same holds for them:
// pass SameAddress, SameOffset, SameFunction, SameLine or a comparison of your own.
func (t *CallTree) Add(thread ThreadID, backtrace *Backtrace, same func(a, b Call) bool) {
	t.Count++
	node, reason := t, backtrace.Incomplete
	if reason != "" {
		node = node.enter(Call{Frame: &Frame{Location: reason.Marker()}}, reason, func(Call, Call) bool { return true })
	}
	for _, call := range slices.Backward(backtrace.Calls()) {
		node = node.enter(call, reason, same)
	}
	node.Threads = append(node.Threads, thread)
}

// enter counts one more thread in the child for a call.
func (t *CallTree) enter(call Call, reason Reason, same func(a, b Call) bool) *CallTree {
	i := slices.IndexFunc(t.Children, func(child *CallTree) bool { return child.Incomplete == reason && same(child.Call, call) })
	if i < 0 {
		i, t.Children = len(t.Children), append(t.Children, &CallTree{Call: call, Incomplete: reason})
	}
	child := t.Children[i]
	child.Count++
	for ; i > 0 && t.Children[i-1].Count < child.Count; i-- {
		t.Children[i-1], t.Children[i] = child, t.Children[i-1]
	}
	return child
}
