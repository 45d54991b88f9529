package python

import (
	"debug/elf"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// opaqueAwaitable stands for one that has no frame of Python's, such as a coroutine of Cython's.
var opaqueAwaitable = stack.NewMarker("opaque awaitable")

// tasks is the asyncio tasks of a running process. A key is a task's address, which the next task may get too.
type tasks struct {
	objects
	// state is the address of _PyRuntime.
	state    uint64
	instance runtimes.Instance
	seed     maphash.Seed

	registries map[uint64]*registry // by interpreter
	shape      taskShape
	// known has the place of each key: its row in a set, or a serial number that grows along a list.
	known  map[uint64]uint64
	serial uint64
	// leads are nodes of a list at which the next discovery goes on. block is the buffer of scanSet.
	leads []uint64
	block []byte
	// steps is the work of one discovery: the nodes of lists, or else the classes in doubt. No version has both.
	discoveries, steps int
	hasForeign         bool
	// unopened says why a registry could not be read.
	unopened error

	// faulted is the print of the last chain that led nowhere.
	faulted uint64
	witness witness
	awaits  []source.ScriptFrame
	frames  []stack.Frame
}

func watchTasks(file *runtimes.File) (runtimes.Scheduler, error) {
	found, err := recognise(file)
	if unread, ok := errors.AsType[*runtimes.Unread](err); ok {
		return nil, fmt.Errorf("any asyncio tasks of %s cannot be read: %s", unread.Runtime, unread.Advice)
	}
	b, ok := found.(*build)
	if !ok {
		return nil, err
	}
	kind, table := flavourOf(file.ELF, file.ELF.Exports(), b.Runtime)
	fields := taskLayouts[kind].fixed
	if fields == (taskLayout{}) || !fillStated(&fields, taskLayouts[kind].stated, table) {
		return nil, errLayout
	}
	var code runtimes.Piece
	for _, segment := range file.ELF.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 {
			if code.Size == 0 {
				code.Address = segment.Vaddr
			}
			code.Size = int(segment.Vaddr + segment.Memsz - code.Address)
		}
	}
	return func(process runtimes.Running, bias uint64) runtimes.GreenThreads {
		return newTasks(objects{build: b, taskLayout: fields, process: process, ownCode: runtimes.Piece{Address: code.Address + bias, Size: code.Size}}, bias)
	}, nil
}

func newTasks(o objects, bias uint64) *tasks {
	o.roles = map[uint64]role{}
	return &tasks{
		objects: o, state: bias + o.Runtime, seed: maphash.MakeSeed(), known: map[uint64]uint64{}, witness: witness{process: o.process},
		instance: runtimes.Instance{Build: o.build, Bias: bias, Memory: o.process, Codes: new(runtimes.Codes)},
	}
}

// Record implements runtimes.GreenThreads.
func (t *tasks) Record(key uint64) (address uint64, size int) { return key, int(t.shape.size) }

// record is what a task's own object says.
type record struct {
	waiter, coroutine uint64
	isGone, isDone    bool
	// hash is the upper half of the task's print.
	hash uint64
}

const lowerHalf = 1<<32 - 1

func (t *tasks) readRecord(r *runtimes.Reader, key uint64) (own record) {
	class, state := t.typeOf(r, key), r.Uint32(key+t.shape.state)
	own.waiter, own.coroutine, own.isDone = r.Word(key+t.shape.waiter), r.Word(key+t.shape.coroutine), state != 0
	own.hash = runtimes.Mix(runtimes.Mix(runtimes.Mix(class, own.waiter), own.coroutine), uint64(state)) &^ lowerHalf
	// A task leaves a list when it is done, and a set only when it is freed. Its coroutine is cleared then.
	if t.shape.node != 0 {
		if before := t.reader().Word(key + t.shape.node + wordBytes); before == 0 {
			own.isGone = true
		} else {
			t.noteLead(before)
		}
	}
	own.isGone = own.isGone || r.Err != nil || own.coroutine == 0 || t.roleOf(class) != task
	return own
}

// Glance implements runtimes.Glancer. The future that a task waits for can have the address of an earlier one.
func (t *tasks) Glance(key, known uint64) bool {
	own := t.readRecord(t.reader(), key)
	return !own.isGone && own.hash == known&^lowerHalf
}

// Look implements runtimes.GreenThreads.
func (t *tasks) Look(key, known uint64) runtimes.Sight {
	t.witness.reset()
	r := &runtimes.Reader{Memory: &t.witness}
	own := t.readRecord(r, key)
	if own.isGone {
		t.drop(key)
		return runtimes.Sight{State: runtimes.Ended}
	}
	sight, end := runtimes.Sight{State: runtimes.Unparked, Print: own.hash | 1}, atRunning
	if !own.isDone {
		sight.Reason, end = t.reasonOf(r, own.waiter), t.followAwaits(r, own.coroutine)
	}
	// A task with no future to wait for may be running. An opaque coroutine does not say so, and one that is being resumed
	// or suspended has anything on top of its stack for some instructions.
	if end == atFuture || end != atRunning && own.waiter != 0 {
		hash := t.printCodes() ^ maphash.Bytes(t.seed, t.witness.said)
		sight.State, sight.Print = runtimes.Parked, own.hash|hash&lowerHalf|1
	}
	if sight.Print == known {
		sight.State = runtimes.Unchanged
	} else if sight.State == runtimes.Parked && (!t.witness.confirms() || !t.describe(&sight, end)) {
		sight.State = runtimes.Unsure
	}
	return sight
}

// reasonOf says what a task's future tells. explain adds what its frames do.
func (t *tasks) reasonOf(r *runtimes.Reader, waiter uint64) string {
	if waiter == 0 {
		return isReady
	}
	switch kind := t.roleOf(t.typeOf(r, waiter)); {
	case kind != future && kind != gathering && kind != task:
	case r.Uint32(waiter+t.shape.state) != 0:
		return isReady
	case kind != future:
		return forTask
	}
	return forFuture
}

// printCodes gives the frames their prints, and returns a hash of those.
func (t *tasks) printCodes() (hash uint64) {
	for i := range t.awaits {
		r, code := t.reader(), t.awaits[i].Address
		// An object that is first read from its start takes one system call.
		if r.Word(code); t.CodeVersion == 0 {
			r.Word(r.Word(code + uint64(t.CodeName)))
			r.Word(r.Word(code + uint64(t.CodeFile)))
		}
		t.awaits[i].Print = t.printOf(r, code)
		hash = runtimes.Mix(hash, uint64(t.awaits[i].Print))
	}
	return hash
}

// describe names a chain that has been confirmed. It fails if a function has been freed since, or the chain is in doubt.
func (t *tasks) describe(sight *runtimes.Sight, end ending) bool {
	if end == atFault {
		// The witness cannot vouch for a read that failed, so such a chain counts only if the next look finds it again.
		isRepeated := t.faulted == sight.Print
		sight.Incomplete, t.faulted = stack.BadScriptStack, sight.Print
		return isRepeated
	}
	if t.frames = t.frames[:0]; end == atOpaque {
		t.frames = append(t.frames, stack.Frame{Location: opaqueAwaitable})
	}
	for _, frame := range slices.Backward(t.awaits) {
		if len(t.frames) == runtimes.MaxGreenFrames {
			sight.Incomplete = stack.TooDeep
			break
		}
		location := t.instance.Locate(frame)
		if location == nil || len(location.Lines) == 0 {
			return false
		}
		t.frames = append(t.frames, stack.Frame{PC: runtimes.MixFrame(0, frame), Location: location})
	}
	sight.Frames = t.frames
	return true
}
