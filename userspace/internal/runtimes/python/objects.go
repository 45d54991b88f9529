package python

import (
	"bytes"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const (
	wordBytes = 8
	// maxEntries bounds the search of a dictionary, and maxBases that of a type's ancestors.
	maxEntries, maxBases = 1 << 16, 64
	maxTypes             = 1 << 12
)

// taskLayout says where the fields are that lead to tasks and their coroutines. A field that a version lacks is zero.
type taskLayout struct {
	ObjectBytes, Modules, ModuleState                uint16
	TypeBase, TypeDeallocator                        uint16
	TypeSharedKeys, TypeDictOffset                   uint16
	DictBefore, DictKeys, DictValues, ValuesHeader   uint16
	KeysIndexBytes, KeysKind, KeysCount, KeysIndices uint16
	SetUsed, SetMask, SetTable                       uint16
	GeneratorFrame, FrameValues, FrameTop            uint16
	CodeBytecode, YieldFrom                          uint16
	// State is in the generator, or in 3.10 in its frame. Three of its values follow.
	State, Created, Suspended, Awaiting uint16
}

type taskRecipe struct{ fixed, stated taskLayout }

// objects reads the heap of a running process.
type objects struct {
	*build
	taskLayout
	process runtimes.Running
	// ownCode is where the interpreter's machine code lies in the process.
	ownCode runtimes.Piece
	roles   map[uint64]role
}

// role is what the objects of a type are to a task.
type role uint8

const (
	opaque role = iota
	// coroutine is also an asynchronous generator. Unlike a plain generator, either is suspended in a chain only to await.
	coroutine
	generator
	// wrapper has what it drives as its first field.
	wrapper
	futureIterator
	future
	gathering
	// foreignTask is in the set of tasks, but not of the class that can be read.
	foreignTask
	task
)

var (
	coreRoles = map[string]role{
		"coroutine": coroutine, "async_generator": coroutine, "generator": generator,
		"coroutine_wrapper": wrapper, "async_generator_asend": wrapper, "async_generator_athrow": wrapper, "anext_awaitable": wrapper,
	}
	asyncioRoles = map[string]role{
		"_asyncio.FutureIter": futureIterator, "_asyncio.Future": future, "_GatheringFuture": gathering, "_asyncio.Task": task,
	}
)

func (o *objects) reader() *runtimes.Reader { return &runtimes.Reader{Memory: o.process} }

func (o *objects) typeOf(r *runtimes.Reader, object uint64) uint64 {
	return r.Word(object + uint64(o.ObjectType))
}

// firstField is a module's dictionary, a weak reference's object, or what a wrapper drives.
func (o *objects) firstField(r *runtimes.Reader, object uint64) uint64 {
	return r.Word(object + uint64(o.ObjectBytes))
}

func (o *objects) instanceBytes(r *runtimes.Reader, class uint64) uint64 {
	return r.Word(class + uint64(o.TypeName) + wordBytes)
}

// nameOfType returns no more than it takes to know a role.
func (o *objects) nameOfType(r *runtimes.Reader, class uint64) string {
	const longest, pageBytes = 32, 4096
	at := r.Word(class + uint64(o.TypeName))
	name := r.Fill(at, make([]byte, min(longest, pageBytes-at%pageBytes)))
	if !bytes.Contains(name, []byte{0}) {
		name = r.Fill(at, make([]byte, longest))
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	return string(name)
}

// roleOf goes by names. Cython's types have had the names of the interpreter's, but not its code.
func (o *objects) roleOf(class uint64) role {
	found, known := o.roles[class]
	if known {
		return found
	}
	r := o.reader()
	if r.Word(class+uint64(o.TypeDeallocator))-o.ownCode.Address < uint64(o.ownCode.Size) {
		found = coreRoles[o.nameOfType(r, class)]
	}
	for base, i := class, 0; found == opaque && base != 0 && i < maxBases; i++ {
		found, base = asyncioRoles[o.nameOfType(r, base)], r.Word(base+uint64(o.TypeBase))
	}
	if r.Err == nil {
		if len(o.roles) >= maxTypes {
			clear(o.roles)
		}
		o.roles[class] = found
	}
	return found
}

// entries is a dictionary's keys, in the order in which they came. Each is followed by its value, unless that is kept apart.
type entries struct{ first, stride, count uint64 }

func (o *objects) entriesOf(r *runtimes.Reader, keys uint64) (e entries) {
	isHashed := true
	if o.Minor < 11 {
		// These versions install no header for it. An index is as wide as their number needs.
		const size, count, indices = 8, 32, 40
		slots, width := r.Word(keys+size), uint64(1)
		if slots > 0xffff {
			width = 4
		} else if slots > 0xff {
			width = 2
		}
		e = entries{first: keys + indices + slots*width, count: r.Word(keys + count)}
	} else {
		e.first = keys + uint64(o.KeysIndices) + 1<<r.Byte(keys+uint64(o.KeysIndexBytes))
		isHashed, e.count = r.Byte(keys+uint64(o.KeysKind)) == 0, r.Word(keys+uint64(o.KeysCount))
	}
	if e.stride, e.count = 2*wordBytes, min(e.count, maxEntries); isHashed {
		e.first, e.stride = e.first+wordBytes, 3*wordBytes
	}
	return e
}

// search returns the value for a name in the entries from some index on, or zero. values is zero unless they are apart.
func (o *objects) search(r *runtimes.Reader, e entries, from, values uint64, name string) uint64 {
	for i := from; i < e.count && r.Err == nil; i++ {
		// A key that is no string, or is gone, fails alone.
		key, text := r.Word(e.first+i*e.stride), o.reader()
		if key == 0 || text.Word(key+uint64(o.TextLength)) != uint64(len(name)) || o.readText(text, key) != name {
			continue
		}
		if values != 0 {
			return r.Word(values + uint64(o.ValuesHeader) + i*wordBytes)
		}
		return r.Word(e.first + i*e.stride + wordBytes)
	}
	return 0
}

func (o *objects) item(r *runtimes.Reader, dict uint64, name string) uint64 {
	keys, values := r.Word(dict+uint64(o.DictKeys)), r.Word(dict+uint64(o.DictValues))
	return o.search(r, o.entriesOf(r, keys), 0, values, name)
}

// attribute reads an instance of a plain class. From 3.11 on that has only values until its dictionary is asked for.
func (o *objects) attribute(r *runtimes.Reader, object uint64, name string) uint64 {
	class := o.typeOf(r, object)
	if o.Minor < 11 {
		return o.item(r, r.Word(object+r.Word(class+uint64(o.TypeDictOffset))), name)
	}
	var values uint64
	switch dict := r.Word(object - uint64(o.DictBefore)); {
	case o.Minor == 12 && dict&1 != 0:
		values = dict + 1
	case dict != 0:
		return o.item(r, dict, name)
	case o.Minor == 11:
		values = r.Word(object - uint64(o.DictBefore) - wordBytes)
	default:
		values = object + o.instanceBytes(r, class)
	}
	return o.search(r, o.entriesOf(r, r.Word(class+uint64(o.TypeSharedKeys))), 0, values, name)
}
