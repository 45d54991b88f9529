package stack

// Reason says why a walk did not reach its thread's first frame. It is empty for a complete stack.
type Reason string

// The reasons. docs/limits.md gives the cause and remedy of each.
const (
	NoUnwindInfo     Reason = "no unwind info"
	BadUnwindInfo    Reason = "bad unwind info"
	BadReturnAddress Reason = "bad return address"
	StackUnreadable  Reason = "stack unreadable"
	StackCopyEnded   Reason = "stack copy ended"
	FileUnreadable   Reason = "file unreadable"
	TooDeep          Reason = "too deep"
	OverBudget       Reason = "over budget"
	Process32Bit     Reason = "32-bit process"
	BadHaskellStack  Reason = "bad Haskell stack"
	BadScriptStack   Reason = "bad script stack"
	ReturnProbe      Reason = "return probe"
	NotInSystemCall  Reason = "not in a system call"
)

// Marker returns the location that stands in place of the missing frames.
func (r Reason) Marker() *Location { return NewMarker("incomplete: " + string(r)) }
