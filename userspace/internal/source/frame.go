package source

// Frame is a place in code: a kind, and then an address or a place in a file. It is laid out as in bpf/core/types.h.
type Frame uint64

// FrameKind says how to read a Frame.
type FrameKind uint8

// The kinds of frame.
const (
	// InFile names no process, so that processes share it.
	InFile FrameKind = 0
	// AtAddress is code that no ELF file backs.
	AtAddress FrameKind = 1
	// The kinds from FirstRuntimeKind up to InScript are for runtimes to claim. They are in a file too.
	FirstRuntimeKind FrameKind = 2
	// InScript and AtPosition are the two words of a script frame. Once it is named, it is one word.
	InScript   FrameKind = 11
	AtPosition FrameKind = 12
	InKernel   FrameKind = 15
	// FrameKinds is how many there can be.
	FrameKinds = 16
)

const (
	kindShift = 60
	// LeafFrames and RootFrames are what is kept of a stack that is deeper than both together.
	LeafFrames = 4096
	RootFrames = 512
	// MaxKernelFrames is where the kernel ends its own part of a stack.
	MaxKernelFrames = 127
	// Elided stands for the middle of a deep stack. No file has the id zero.
	Elided Frame = 0
)

// FileFrame returns the frame at an offset in a file.
func FileFrame(file FileID, offset uint32) Frame { return Frame(file)<<32 | Frame(offset) }

// AddressFrame returns the frame at an address that no ELF file backs.
func AddressFrame(address uint64) Frame {
	return Frame(AtAddress)<<kindShift | Frame(address&(1<<kindShift-1))
}

// Kind returns the frame's kind.
func (f Frame) Kind() FrameKind { return FrameKind(f >> kindShift) }

// File returns the file of a frame that is in one.
func (f Frame) File() FileID { return FileID(f>>32) & (1<<(kindShift-32) - 1) }

// Offset returns the offset of a frame that is in a file.
func (f Frame) Offset() uint32 { return uint32(f) }

// Address returns the address of a frame that is AtAddress or InKernel.
func (f Frame) Address() uint64 {
	if f.Kind() == InKernel {
		return uint64(f)
	}
	return uint64(f) & (1<<kindShift - 1)
}

// As returns a frame in a file as one of another kind.
func (f Frame) As(kind FrameKind) Frame { return f&(1<<kindShift-1) | Frame(kind)<<kindShift }
