package stack

import "strings"

// EndsWait reports whether a location is the marker that follows a sleeper's stack in a profile that is split by
// wakers. The waker's stack, if there is one, lies on its leaf side.
func (l *Location) EndsWait() bool {
	if len(l.Lines) != 1 {
		return false
	}
	name := l.Lines[0].Function
	return strings.HasPrefix(name, "[woken ") && strings.HasSuffix(name, "]") ||
		name == "[run queue]" || name == "[still asleep]" || name == "[waker not seen]"
}
