package stack

// HaskellFrame is what GHC's runtime says about a frame. It has only Thread for the code that is running or has
// called C, which has no frame of its own.
type HaskellFrame struct {
	// Closure is the type of a frame on the STG stack, as GHC spells it: "RET_SMALL", "UPDATE_FRAME" and so on.
	// The frame's SP is its address, and its size is CFA - SP.
	Closure string
	// Plumbing marks the types that only the runtime pushes, such as update and catch frames.
	Plumbing bool
	// Referent is the address of the thunk being updated, the handler, the function or the next chunk, or zero.
	Referent uint64
	// ReferentType is its closure type, such as "THUNK_1_0", and ReferentCode its code. Only package inspect sets them.
	ReferentType string
	ReferentCode *Location
	// Thread is the address of the Haskell thread, if known, in running code and in a cost centre.
	Thread uint64
	// Collector marks no Haskell, but the outermost C frame of the garbage collector. Only package inspect sets it.
	Collector bool
	// CostCentre is set in an entry of a cost-centre stack.
	CostCentre *CostCentre
}

// CostCentre is a piece of source code to which a profiling build charges its costs.
type CostCentre struct {
	Module, Label string
	// Span is the source span as GHC spells it, such as "Main.hs:12:1-30".
	Span string
}
