package haskell

const word = 8

// Offsets from BaseReg, which points at the register table inside a capability.
const (
	capabilityBefore = 24
	baseCostCentres  = 864 // null unless the program was built for profiling
	baseThread       = 872
	baseRunningTask  = 928
	baseForeignCalls = 976
)

// profilingHeader is what a profiling build adds to each closure's header. The offsets below leave it out.
const profilingHeader = 16

// Offsets in a thread (TSO). Version 9.10 moves those from threadBlockedOn on by one word.
const (
	threadNext       = 16
	threadChunk      = 24
	threadWhatNext   = 32
	threadWhyBlocked = 34
	threadBlockedOn  = 40
	threadID         = 48
	threadCapability = 72
	threadLabel      = 88  // from 9.6 on
	threadAllocated  = 104 // one word later from 9.6 on
	threadCostCentre = 120 // one word later from 9.6 on
)

// Offsets in a chunk of a stack.
const (
	chunkWords  = 8
	chunkSP     = 16
	chunkFrames = 24
	chunkLimit  = 192 // where SpLim points
)

// Offsets in the record of a call into Haskell (InCall).
const (
	callThread     = 8
	callCapability = 16
	callTask       = 40
	callOuter      = 48
	callNext       = 64
)
