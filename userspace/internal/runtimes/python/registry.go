package python

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const (
	maxInterpreters, maxThreads = 64, 1 << 12
	// A set's table is read a block at a time, and a row of it is searched only if it has changed.
	slotBytes, rowBytes, blockBytes = 16, 512, 128 << 10
	maxSlots                        = 8 * runtimes.MaxGreenThreads
	// A list is taken to have no more new tasks before so many known ones in their old order.
	settledRun = 16
	// These bound the work of one discovery.
	maxLeads, maxClassesInDoubt = 1 << 10, 4
	// Every so many discoveries, types are read again and unused code is dropped.
	discoveriesInEpoch = 256
)

var (
	errNoTaskInC = errors.New("asyncio runs without its module _asyncio")
	errForeign   = errors.New("some tasks are not of the class _asyncio.Task, as under nest_asyncio, and cannot be read")
	errLayout    = errors.New("this build's asyncio has not the layout of a release")
	errTooMany   = fmt.Errorf("only %d tasks are followed", runtimes.MaxGreenThreads)
)

// registry is where one interpreter keeps its tasks. Up to 3.13 that is a WeakSet. From 3.14 on it is a list in each
// thread and one for threads that have ended, and the set has only tasks of other classes. An eager task joins either
// before it first waits.
type registry struct {
	// module is asyncio.tasks, or zero. It has been sought in these entries of sys.modules, of which last was the last key.
	module   uint64
	searched entries
	last     uint64
	// set is zero until the module has been read. rows has a hash of each row of its table, or zero for one to search again.
	set  uint64
	rows []uint64
}

// taskShape says where a task's fields are. A future has the state only.
type taskShape struct {
	size, state, waiter, coroutine uint64
	// node is the task's part of a list, and the others are where a list begins.
	node, inInterpreter, inThread uint64
}

// listInterpreters seeks asyncio in each, and reports whether any has it.
func (t *tasks) listInterpreters() (hasAsyncio bool) {
	r, listed := t.reader(), make(map[uint64]*registry, len(t.registries))
	for at := r.Word(t.state + uint64(t.Interpreters)); at != 0 && listed[at] == nil && len(listed) < maxInterpreters; {
		in := cmp.Or(t.registries[at], &registry{})
		if listed[at] = in; in.module == 0 {
			t.seekModule(in, r.Word(at+uint64(t.Modules)))
		}
		hasAsyncio, at = hasAsyncio || in.module != 0, r.Word(at+uint64(t.NextInterpreter))
	}
	t.registries = listed
	return hasAsyncio
}

// seekModule reads only the entries that are new, since most programs never import it.
func (t *tasks) seekModule(in *registry, modules uint64) {
	r := t.reader()
	e, from := t.entriesOf(r, r.Word(modules+uint64(t.DictKeys))), in.searched.count
	if e.first != in.searched.first || e.count < from || from > 0 && r.Word(e.first+(from-1)*e.stride) != in.last {
		from = 0
	}
	last := r.Word(e.first + (e.count-1)*e.stride)
	if in.module = t.search(r, e, from, 0, "asyncio.tasks"); r.Err == nil {
		in.searched, in.last = e, last
	}
}

// IsDormant implements runtimes.Dormant.
func (t *tasks) IsDormant() bool { return !t.listInterpreters() }

// open fails for as long as the module is being imported. It keeps the last reason that is more than a torn read.
func (t *tasks) open(in *registry, interpreter uint64) {
	r, name := t.reader(), "_scheduled_tasks"
	if t.Minor < 12 {
		name = "_all_tasks"
	}
	globals := t.firstField(r, in.module)
	class := t.item(r, globals, "_CTask")
	if class == 0 {
		if r.Err == nil {
			t.unopened = errNoTaskInC
		}
		return
	}
	set := t.attribute(r, t.item(r, globals, name), "data")
	shape, ok := t.shapeOf(r, class)
	if ok && t.Minor >= 14 {
		ok = t.findLists(r, t.item(r, r.Word(interpreter+uint64(t.Modules)), "_asyncio"), &shape)
	}
	if !ok || t.roleOf(class) != task || t.nameOfType(r, t.typeOf(r, set)) != "set" {
		t.unopened = errLayout
		return
	}
	t.shape, in.set, t.unopened = shape, set, nil
}

// shapeOf measures from the end of a future, since patch releases have added fields at its start. No header has these.
func (t *tasks) shapeOf(r *runtimes.Reader, class uint64) (s taskShape, ok bool) {
	size, end := t.instanceBytes(r, class), t.instanceBytes(r, r.Word(class+uint64(t.TypeBase)))
	switch own := size - end; {
	case t.Minor < 11:
		s, ok = taskShape{state: end - 64, waiter: end}, own == 40
	case t.Minor < 13:
		s, ok = taskShape{state: end - 40, waiter: end}, own == 48
	case t.Minor == 13:
		s, ok = taskShape{state: end - 8, waiter: end + 8}, own == 40
	default: // with no GIL, a task ends with the id of its thread
		s, ok = taskShape{state: end - 8, waiter: end + 8, node: end + 40}, own == 56 || own == 64
	}
	s.size, s.coroutine = size, s.waiter+wordBytes
	return s, ok && size <= objectBytes && s.state < end
}

// findLists reads the table of offsets that _asyncio keeps for debuggers. The module's state points at it.
func (t *tasks) findLists(r *runtimes.Reader, module uint64, s *taskShape) bool {
	const stateWords, coroutineAt, nodeAt, inInterpreterAt, inThreadAt = 32, 5 * wordBytes, 6 * wordBytes, 8 * wordBytes, 12 * wordBytes
	state := r.Word(module + uint64(t.ModuleState))
	for i := range uint64(stateWords) {
		table, try := r.Word(state+i*wordBytes), t.reader()
		if try.Word(table) == s.size && try.Word(table+coroutineAt) == s.coroutine && try.Word(table+nodeAt) == s.node {
			s.inInterpreter, s.inThread = try.Word(table+inInterpreterAt), try.Word(table+inThreadAt)
			return try.Err == nil
		}
	}
	return false
}

// Discover implements runtimes.GreenThreads.
func (t *tasks) Discover(found func(key uint64)) (err error) {
	if t.discoveries++; t.discoveries%discoveriesInEpoch == 0 {
		clear(t.roles)
		t.instance.Codes.Age()
	}
	t.steps = 0
	t.listInterpreters()
	for interpreter, in := range t.registries {
		if in.module != 0 && in.set == 0 {
			t.open(in, interpreter)
		}
		switch {
		case in.set == 0:
		case t.shape.node == 0:
			err = cmp.Or(err, t.scanSet(in, found))
		default:
			t.hasForeign = t.hasForeign || t.reader().Word(in.set+uint64(t.SetUsed)) != 0
			t.scanLists(interpreter, found)
		}
	}
	for _, node := range t.leads {
		t.scanList(node, 1, found)
	}
	if t.leads = t.leads[:0]; len(t.known) >= runtimes.MaxGreenThreads {
		return errTooMany
	} else if t.hasForeign {
		return errForeign
	}
	return cmp.Or(err, t.unopened)
}

// scanSet has to read the whole table, since nothing in a set tells that it has changed. What a resize makes it miss,
// the next scan finds. It is no failure that the set is gone, as it is while the interpreter ends.
func (t *tasks) scanSet(in *registry, found func(key uint64)) error {
	r := t.reader()
	slots, table := r.Word(in.set+uint64(t.SetMask))+1, r.Word(in.set+uint64(t.SetTable))
	if bits.OnesCount64(slots) != 1 {
		return nil
	} else if slots > maxSlots {
		return errTooMany
	}
	size := slots * slotBytes
	if rows := int((size + rowBytes - 1) / rowBytes); rows != len(in.rows) {
		in.rows = make([]uint64, rows)
	}
	t.block = slices.Grow(t.block[:0], int(min(size, blockBytes)))
	for at := uint64(0); at < size && r.Err == nil; at += blockBytes {
		index := at / rowBytes
		for row := range slices.Chunk(r.Fill(table+at, t.block[:min(size-at, blockBytes)]), rowBytes) {
			if hash := maphash.Bytes(t.seed, row); hash != in.rows[index] {
				if in.rows[index] = 0; t.scanRow(row, index, found) {
					in.rows[index] = hash
				}
			}
			index++
		}
	}
	return nil
}

// scanRow reports whether it is done with a row. It is not if a task has just ended, since the next can get the very
// addresses of that one and of its reference.
func (t *tasks) scanRow(row []byte, index uint64, found func(key uint64)) (isDone bool) {
	const removed = 1<<64 - 1
	isDone = true
	for slot := range slices.Chunk(row, slotBytes) {
		reference, hash := binary.LittleEndian.Uint64(slot), binary.LittleEndian.Uint64(slot[wordBytes:])
		if reference == 0 || hash == removed {
			continue
		}
		// Unless its class has a hash of its own, that of an object is its address, turned.
		key := bits.RotateLeft64(hash, 4)
		if _, known := t.known[key]; known {
			t.known[key] = index
			continue
		}
		r := t.reader()
		key = t.firstField(r, reference)
		class := t.typeOf(r, key)
		if r.Err == nil && t.roleOf(class) == task {
			t.add(key, index, found)
		} else if t.isForeign(reference, key, class) {
			t.hasForeign = true
		} else {
			isDone = false
		}
	}
	return isDone && len(t.known) < runtimes.MaxGreenThreads
}

// isForeign tells a live task of another class, which has the method get_coro, from what an ended one leaves behind.
func (t *tasks) isForeign(reference, object, class uint64) bool {
	const mostBases, mostMethods = 8, 512
	if t.roles[class] == foreignTask {
		return true
	} else if t.steps++; t.steps > maxClassesInDoubt {
		return false
	}
	t.process.Forget()
	r := t.reader()
	if t.firstField(r, reference) != object || t.typeOf(r, object) != class {
		return false
	}
	for base, i := class, 0; base != 0 && i < mostBases; base, i = r.Word(base+uint64(t.TypeBase)), i+1 {
		// A type's dictionary follows its base.
		methods := t.entriesOf(r, r.Word(r.Word(base+uint64(t.TypeBase)+wordBytes)+uint64(t.DictKeys)))
		if methods.count <= mostMethods && t.search(r, methods, 0, 0, "get_coro") != 0 {
			t.roles[class] = foreignTask
			return true
		}
	}
	return false
}

func (t *tasks) add(key, place uint64, found func(key uint64)) {
	_, known := t.known[key]
	if !known && len(t.known) >= runtimes.MaxGreenThreads {
		return
	}
	if t.known[key] = place; !known {
		found(key)
	}
}

// drop forgets a task that has ended, so that the next at its address is found as new.
func (t *tasks) drop(key uint64) {
	for _, in := range t.registries {
		if row := t.known[key]; row < uint64(len(in.rows)) {
			in.rows[row] = 0
		}
	}
	delete(t.known, key)
}

func (t *tasks) scanLists(interpreter uint64, found func(key uint64)) {
	r := t.reader()
	t.scanList(r.Word(interpreter+t.shape.inInterpreter+wordBytes), settledRun, found)
	for thread, i := r.Word(interpreter+uint64(t.Threads)), 0; thread != 0 && i < maxThreads; i++ {
		head := thread + t.shape.inThread
		if thread = r.Word(thread + uint64(t.NextThread)); r.Word(head+wordBytes) != head {
			t.scanList(r.Word(head+wordBytes), settledRun, found)
		}
	}
}

// scanList goes from a node towards the older ones. A known address does not end the new tasks, since it may have been
// reused. Any that are missed, here or because the list changes underfoot, are found through noteLead.
func (t *tasks) scanList(node uint64, enough int, found func(key uint64)) {
	var keys []uint64
	var cycle runtimes.CycleFinder
	for run, after := 0, uint64(0); run < enough && t.steps < runtimes.MaxGreenThreads && !cycle.Meets(node); t.steps++ {
		r, key := t.reader(), node-t.shape.node
		if class := t.typeOf(r, key); r.Err != nil || t.roleOf(class) != task {
			break
		}
		place, known := t.known[key]
		if run++; !known {
			run = 0
		} else if place >= after {
			run = 1
		}
		keys, after, node = append(keys, key), place, r.Word(node+wordBytes)
	}
	for _, key := range slices.Backward(keys) {
		t.serial++
		t.add(key, t.serial, found)
	}
}

// noteLead is given the node before a task's. If that is no known task's, the next discovery goes on from it.
func (t *tasks) noteLead(node uint64) {
	if _, known := t.known[node-t.shape.node]; !known && len(t.leads) < maxLeads {
		t.leads = append(t.leads, node)
	}
}
