package stack

// Registers holds the registers whose values are known. The zero value knows none.
type Registers struct {
	values [RIP + 1]uint64
	known  uint32
	// FSBase is the thread pointer, or zero if unknown.
	FSBase uint64
}

// Get returns a register's value and whether it is known.
func (r *Registers) Get(register Register) (uint64, bool) {
	if register > RIP || r.known&(1<<register) == 0 {
		return 0, false
	}
	return r.values[register], true
}

// Set records a register's value.
func (r *Registers) Set(register Register, value uint64) {
	if register <= RIP {
		r.values[register] = value
		r.known |= 1 << register
	}
}

// Forget marks a register as unknown.
func (r *Registers) Forget(register Register) { r.known &^= 1 << register }

// Origin says where a value was found. The zero value means that it was computed or is unknown.
type Origin struct {
	InRegister bool
	Register   Register
	// Address is the place in memory, or zero.
	Address uint64
}

// Method names the way in which the walk stepped from a frame to its caller.
type Method string

// The methods.
const (
	ByTable         Method = "table"
	BySignalContext Method = "signal context"
	ByFramePointer  Method = "frame pointer"
	ByInstructions  Method = "instructions"
	ByGoRuntime     Method = "Go runtime"
	BySTG           Method = "STG"
	ByCostCentre    Method = "cost centre"
	ByRuntime       Method = "runtime"
)

// Frame is one activation on a thread's stack.
type Frame struct {
	// PC is the return address, or the next instruction in a frame that is Exact.
	PC, SP, FP, CFA        uint64
	PCFrom, SPFrom, FPFrom Origin
	// Exact is set where PC does not follow a call: in the top frame, one that a signal interrupted, and STG frames.
	Exact bool
	// Signal marks a frame that the kernel made for a signal handler to return to, not a call.
	Signal    bool
	Method    Method
	Registers Registers
	// Haskell is set in a frame of Haskell code, and in a cost centre.
	Haskell *HaskellFrame
	// Runtime is set in a script frame, to a name such as "python". It has the addresses of the frame that runs it.
	Runtime string
	// Location is nil until the frame is symbolized.
	Location *Location
	// Variables is nil unless they were read. Then it has an entry for each of the location's lines.
	Variables [][]Variable
}

// Site is the address to look up for the frame. A return address can lie in the next function or line.
func (f *Frame) Site() uint64 {
	if f.Exact {
		return f.PC
	}
	return f.PC - 1
}

// Backtrace is a thread's frames, innermost first.
type Backtrace struct {
	Frames []Frame
	// Incomplete is empty if the last frame is the thread's first.
	Incomplete Reason
}
