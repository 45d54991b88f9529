package bpf

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// reader decodes the ring buffer.
type reader struct {
	ring     *ring
	runtimes runtimes.List
	contexts contextDecoder
	// These are the parts of the stacks that are under way, by slot.
	snapshots map[uint32]*source.Snapshot
	scripts   map[uint32]*source.Script
}

func newReader(buffer *ebpf.Map, list runtimes.List) (*reader, error) {
	opened, err := openRing(buffer)
	if err != nil {
		return nil, err
	}
	return &reader{ring: opened, runtimes: list, snapshots: map[uint32]*source.Snapshot{}, scripts: map[uint32]*source.Script{}}, nil
}

// Flush implements source.Source.
func (r *reader) Flush() error { return r.ring.flush() }

// Interrupt implements source.Source.
func (r *reader) Interrupt() { r.ring.close() }

// Next implements source.Source.
func (r *reader) Next() (record any, _ error) {
	err := r.ring.read(func(raw []byte) bool {
		record = r.decode(raw)
		return record == nil
	})
	if errors.Is(err, errFlushed) {
		return source.Flushed{}, nil
	}
	return record, err
}

// split views a record as its fixed part and the elements that follow.
func split[Head, Element any](raw []byte) (*Head, []Element) {
	var head Head
	var element Element
	tail := raw[unsafe.Sizeof(head):]
	count := len(tail) / int(unsafe.Sizeof(element))
	return (*Head)(unsafe.Pointer(&raw[0])), unsafe.Slice((*Element)(unsafe.Pointer(unsafe.SliceData(tail))), count)
}

func view[Record any](raw []byte) *Record {
	record, _ := split[Record, byte](raw)
	return record
}

func (r *reader) decode(raw []byte) any {
	header := view[bpfRecordHeader](raw)
	switch bpfRecordKind(header.Kind) {
	case bpfRecordKindRECORD_STACK:
		return r.decodeStack(split[bpfStackRecord, source.Frame](raw))
	case bpfRecordKindRECORD_OWNER:
		return r.decodeOwner(split[bpfOwnerRecord, bpfLabelText](raw))
	case bpfRecordKindRECORD_TALLY:
		return decodeTally(&view[bpfTallyRecord](raw).Tally)
	case bpfRecordKindRECORD_HIT:
		return decodeHit(view[bpfHitRecord](raw))
	case bpfRecordKindRECORD_WAKE:
		return decodeWake(view[bpfWakeRecord](raw))
	case bpfRecordKindRECORD_SPLIT:
		return decodeSplit(view[bpfSplitRecord](raw))
	case bpfRecordKindRECORD_FILE:
		return decodeFile(view[bpfFileRecord](raw))
	case bpfRecordKindRECORD_REGISTERS:
		r.snapshots[header.Slot] = newSnapshot(view[bpfRegistersRecord](raw))
	case bpfRecordKindRECORD_MAPPINGS:
		_, mappings := split[bpfMemoryRecord, bpfMapping](raw)
		addMappings(r.snapshots[header.Slot], mappings)
	case bpfRecordKindRECORD_RETURN:
		record, snapshot := view[bpfReturnRecord](raw), r.snapshots[header.Slot]
		snapshot.Returns = append(snapshot.Returns, source.PendingReturn{Slot: record.Slot, Trampoline: record.Trampoline, Address: record.Address})
	case bpfRecordKindRECORD_MEMORY:
		record, data := split[bpfMemoryRecord, byte](raw)
		r.snapshots[header.Slot].Add(record.Address, data)
	case bpfRecordKindRECORD_CHAIN:
		r.scripts[header.Slot] = decodeScript(split[bpfChainRecord, bpfLink](raw))
	case bpfRecordKindRECORD_POINTERS:
		_, pointers := split[bpfRecordHeader, uint32](raw)
		r.scripts[header.Slot].Pointers = slices.Clone(pointers)
	case bpfRecordKindRECORD_CODE:
		_, parts := split[bpfRecordHeader, byte](raw)
		addCode(&r.scripts[header.Slot].Code, parts)
	}
	return nil
}

func (r *reader) decodeStack(record *bpfStackRecord, frames []source.Frame) *source.Stack {
	s := &source.Stack{
		ID: record.Id, Process: record.Process, KernelDepth: int(record.KernelDepth),
		Incomplete: r.reasonFor(bpfOutcome(record.Outcome)), HandedOver: bpfOutcome(record.Outcome) == bpfOutcomeHANDED_OVER,
	}
	s.Frames = unroll(frames, int(record.Depth), source.LeafFrames, source.Elided)
	// The kernel gives return addresses for its callers.
	for i := 1; i < s.KernelDepth; i++ {
		s.Frames[i]--
	}
	if record.HasSnapshot != 0 {
		s.Snapshot = r.snapshots[record.Header.Slot]
		delete(r.snapshots, record.Header.Slot)
	}
	if record.HasScript != 0 {
		s.Script = r.scripts[record.Header.Slot]
		delete(r.scripts, record.Header.Slot)
		if s.Script.Pointers != nil {
			s.Script.Pointers = unroll(s.Script.Pointers, int(record.Depth), source.LeafFrames, 0)
		}
	}
	return s
}

// unroll copies what the kernel has kept of so many elements: the first ones in order, and the last in a ring.
func unroll[Element any](kept []Element, count, first int, gap Element) []Element {
	if count <= len(kept) {
		return slices.Clone(kept)
	}
	ring := kept[first:]
	oldest := count % len(ring)
	return slices.Concat(kept[:first], []Element{gap}, ring[oldest:], ring[:oldest])
}

// reasons gives the meaning of each outcome that is not complete. A hand-over that comes to nothing was over budget.
var reasons = map[bpfOutcome]stack.Reason{
	bpfOutcomeHANDED_OVER:      stack.OverBudget,
	bpfOutcomeSTACK_UNREADABLE: stack.StackUnreadable,
	bpfOutcomeFILE_UNREADABLE:  stack.FileUnreadable,
	bpfOutcomeTOO_DEEP:         stack.TooDeep,
	bpfOutcomeOVER_BUDGET:      stack.OverBudget,
	bpfOutcomePROCESS_32BIT:    stack.Process32Bit,
}

func (r *reader) reasonFor(outcome bpfOutcome) stack.Reason {
	if outcome >= bpfOutcomeBAD_RUNTIME_STACK {
		return cmp.Or(r.runtimes[outcome-bpfOutcomeBAD_RUNTIME_STACK].BadStack, stack.BadScriptStack)
	}
	return reasons[outcome]
}

func decodeTally(t *bpfTally) source.Tally {
	return source.Tally{Stack: t.Stack, Owner: t.Owner, Value: t.Value, Hits: t.Hits, Event: t.Event}
}

func (r *reader) decodeOwner(record *bpfOwnerRecord, texts []bpfLabelText) *source.Owner {
	return &source.Owner{
		Context: r.contexts.decode(int(record.Pid), texts),
		ID:      record.Id, Process: record.Process,
		PID: int(record.Pid), TID: int(record.Tid), ParentPID: int(record.ParentPid),
		Name: unix.ByteSliceToString(record.ProcessName[:]), ThreadName: unix.ByteSliceToString(record.ThreadName[:]),
		Cgroup: record.Cgroup, Executable: source.FileID(record.Executable),
	}
}

func decodeKey(k *bpfFileKey) source.FileKey {
	return source.FileKey{
		Inode: k.Inode, Size: k.Size, ModifiedSeconds: k.ModifiedSeconds, ModifiedNanoseconds: k.ModifiedNanoseconds,
		Device: k.Device, Instance: k.Instance, InMemory: k.InMemory, Part: k.Part,
	}
}

func decodeFile(record *bpfFileRecord) *source.File {
	file := &source.File{
		ID: source.FileID(record.Id), Key: decodeKey(&record.Key), PID: int(record.Pid), TID: int(record.Tid),
		Start: record.Start, End: record.End, Root: record.Root,
		Path: joinPath(record.Path[:record.SizeInRoot]), MountPath: joinPath(record.Path[:record.PathSize]),
	}
	if record.SizeInRoot == 0 {
		file.Path = file.MountPath
	}
	return file
}

func joinPath(reversed []byte) string {
	elements := strings.Split(strings.TrimSuffix(string(reversed), "\x00"), "\x00")
	slices.Reverse(elements)
	return "/" + strings.Join(elements, "/")
}
