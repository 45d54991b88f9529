package stack

// The events of memory. Each is in bytes, and has beside it one that counts objects, whose name ends in ObjectsSuffix.
const (
	// AllocEvent is what was allocated during the profile's span.
	AllocEvent = "alloc"
	// HeapEvent is what was still live at its end, by the stack that allocated it. It is a gauge.
	HeapEvent     = "heap"
	ObjectsSuffix = "-objects"
)
