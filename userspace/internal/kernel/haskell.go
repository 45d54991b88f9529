package kernel

// The kinds of frame under GHC's runtime. Each has a file and an offset.
const (
	InHaskell    = bpfFrameKindFRAME_HASKELL
	OnSTGStack   = bpfFrameKindFRAME_STG
	InPlumbing   = bpfFrameKindFRAME_PLUMBING
	AtCostCentre = bpfFrameKindFRAME_COST_CENTRE
)

// As returns a frame in a file as one of another kind.
func (f Frame) As(kind FrameKind) Frame { return f&(1<<kindShift-1) | Frame(kind)<<kindShift }
