package runtimes

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// maxCodeBytes is for one process. A JVM with 100,000 compiled methods that are all sampled needs a third of it.
	maxCodeBytes = 256 << 20
	// entryBytes is about what a code object or a shared part takes beside its tables, and locationBytes a location beside its lines.
	entryBytes, locationBytes = 400, 100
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
	// asked has the shared parts that the ReadCode under way has got or given.
	asked []*sharedPart
	bytes int
}

type usage struct {
	bytes int
	idle  int // in epochs
}

type knownCode struct {
	Code
	usage
	// located is in order of position.
	located []located
	// parts are the shared ones that it may hold, so they are in memory for as long as it is.
	parts []*sharedPart
}

type located struct {
	position uint32
	location *stack.Location
}

type sharedPart struct {
	value any
	usage
	// measured is the size of value when it was last charged. It may grow with each code object that asks for it.
	measured int
	holders  int
}

func (c *Codes) measure(part *sharedPart) {
	size := sizeOf(part.value)
	c.charge(&part.usage, size-part.measured)
	part.measured = size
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
		c.asked = nil
		code, err := in.Build.ReadCode(in, frame.CodeID)
		if err != nil {
			return Nameless(frame)
		}
		if c.known == nil {
			c.known = map[source.CodeID]*knownCode{}
		}
		known = &knownCode{Code: code, parts: slices.Compact(c.asked)}
		for _, part := range known.parts {
			part.holders++
			c.measure(part)
		}
		c.known[frame.CodeID] = known
		c.charge(&known.usage, sizeOf(code)+cap(known.parts)*int(unsafe.Sizeof(known)))
	}
	known.idle = 0
	return c.locate(known, frame.Position)
}

// locate shares one location among neighbouring positions that read alike, as the instructions of one line do.
func (c *Codes) locate(known *knownCode, position uint32) *stack.Location {
	i, found := slices.BinarySearchFunc(known.located, position, func(l located, position uint32) int { return cmp.Compare(l.position, position) })
	if found {
		return known.located[i].location
	}
	location, bytes := known.Locate(position), 0
	if location != nil && len(location.Lines) > 0 {
		bytes = locationBytes + len(location.Lines)*int(unsafe.Sizeof(stack.Line{})) + len(location.Lines[0].Function)
		for _, neighbour := range known.located[max(0, i-1):min(i+1, len(known.located))] {
			if other := neighbour.location; other != nil && other.Kind == location.Kind && other.Address == location.Address && slices.Equal(other.Lines, location.Lines) {
				location, bytes = other, 0
			}
		}
	}
	known.located = slices.Insert(known.located, i, located{position, location})
	c.charge(&known.usage, bytes+int(unsafe.Sizeof(located{})))
	return location
}

// Shared returns what was given to Share, or nil. Only ReadCode may call these two, since it runs under the mutex.
func (c *Codes) Shared(id source.CodeID) any {
	part := c.shared[id]
	if part == nil {
		return nil
	}
	part.idle, c.asked = 0, append(c.asked, part)
	return part.value
}

// Share keeps a part for as long as code objects hold it, or new ones ask for it.
func (c *Codes) Share(id source.CodeID, value any) {
	if c.shared == nil {
		c.shared = map[source.CodeID]*sharedPart{}
	}
	// One that is replaced stays charged, since code objects may hold it.
	part := &sharedPart{value: value}
	if old := c.shared[id]; old != nil {
		part.bytes = old.bytes
	}
	c.shared[id], c.asked = part, append(c.asked, part)
	c.measure(part)
}

// Age follows each epoch, and drops the code objects that stacks have stopped showing. It returns the bytes that are left.
func (c *Codes) Age() int { return c.drop(1, longestIdle) }

// Shrink drops all that the last epoch has not shown, and returns the bytes that are left.
func (c *Codes) Shrink() int { return c.drop(0, 1) }

// drop makes all entries older by some epochs, and removes those that have then been idle for more than the longest.
func (c *Codes) drop(epochs, longest int) int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for id, known := range c.known {
		if known.idle += epochs; known.idle > longest {
			for _, part := range known.parts {
				part.holders--
			}
			c.bytes -= known.bytes
			delete(c.known, id)
		}
	}
	for id, part := range c.shared {
		if part.idle += epochs; part.idle > longest && part.holders == 0 {
			c.bytes -= part.bytes
			delete(c.shared, id)
		}
	}
	return c.bytes
}
