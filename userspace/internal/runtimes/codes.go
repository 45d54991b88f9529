package runtimes

import (
	"maps"
	"sync"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxCodeBytes is for one process. A JVM with 100,000 compiled methods that are all sampled needs a third of it.
	maxCodeBytes = 256 << 20
	// entryBytes is about what a code object or a shared part takes beside its tables, and locationBytes a position.
	entryBytes, locationBytes = 400, 120
	// The kernel takes us to know what stacks have shown within CODE_EPOCHS, and a harvest ends its epoch before it ages ours.
	longestIdle = source.CodeEpochs + 2
)

// Sized is a code object or a shared part that holds text or tables whose size the process chooses.
type Sized interface{ Bytes() int }

// Codes holds the code objects that have been read from one process. The zero value is ready to use.
type Codes struct {
	mutex sync.Mutex
	known map[source.CodeID]*knownCode
	// shared has what several code objects have in common, such as their script.
	shared map[source.CodeID]*sharedPart
	bytes  int
}

type usage struct {
	bytes int
	idle  int // in epochs
}

type knownCode struct {
	Code
	usage
	locations map[uint32]*stack.Location
}

type sharedPart struct {
	value any
	usage
}

func (c *Codes) charge(u *usage, bytes int) { u.bytes, c.bytes = u.bytes+bytes, c.bytes+bytes }

func sizeOf(value any) int {
	if sized, ok := value.(Sized); ok {
		return entryBytes + sized.Bytes()
	}
	return entryBytes
}

// Locate names a script frame, or returns nil for a hidden one. If its code is gone, it keeps its address.
func (in *Instance) Locate(frame source.ScriptFrame) *stack.Location {
	c := in.Codes
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bytes > maxCodeBytes {
		c.known, c.shared, c.bytes = nil, nil, 0
	}
	known := c.known[frame.CodeID]
	if known == nil {
		code, err := in.Build.ReadCode(in, frame.CodeID)
		if err != nil {
			return Nameless(frame)
		}
		if c.known == nil {
			c.known = map[source.CodeID]*knownCode{}
		}
		known = &knownCode{Code: code, locations: map[uint32]*stack.Location{}}
		c.known[frame.CodeID] = known
		c.charge(&known.usage, sizeOf(code))
	}
	known.idle = 0
	location, located := known.locations[frame.Position]
	if !located {
		location = known.Locate(frame.Position)
		known.locations[frame.Position] = location
		if c.charge(&known.usage, locationBytes); location != nil && len(location.Lines) > 0 {
			c.charge(&known.usage, len(location.Lines)*int(unsafe.Sizeof(stack.Line{}))+len(location.Lines[0].Function))
		}
	}
	return location
}

// Shared returns what was given to Share, or nil. Only ReadCode may call these two, since it runs under the mutex.
func (c *Codes) Shared(id source.CodeID) any {
	part := c.shared[id]
	if part == nil {
		return nil
	}
	part.idle = 0
	return part.value
}

// Share keeps a part for as long as new code objects ask for it.
func (c *Codes) Share(id source.CodeID, value any) {
	if c.shared == nil {
		c.shared = map[source.CodeID]*sharedPart{}
	}
	// One that is replaced stays charged, since code objects may hold it.
	part := &sharedPart{value: value}
	if old := c.shared[id]; old != nil {
		part.bytes = old.bytes
	}
	c.shared[id] = part
	c.charge(&part.usage, sizeOf(value))
}

// Age follows each epoch, and drops the code objects that stacks have stopped showing. It returns the bytes that are left.
func (c *Codes) Age() int { return c.drop(1, longestIdle) }

// Shrink drops all that the last epoch has not shown, and returns the bytes that are left.
func (c *Codes) Shrink() int { return c.drop(0, 1) }

// drop makes all entries older by some epochs, and removes those that have then been idle for more than the longest.
func (c *Codes) drop(epochs, longest int) int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	isOld := func(u *usage) bool {
		if u.idle += epochs; u.idle > longest {
			c.bytes -= u.bytes
		}
		return u.idle > longest
	}
	maps.DeleteFunc(c.known, func(_ source.CodeID, known *knownCode) bool { return isOld(&known.usage) })
	maps.DeleteFunc(c.shared, func(_ source.CodeID, part *sharedPart) bool { return isOld(&part.usage) })
	return c.bytes
}
