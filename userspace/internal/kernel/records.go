package kernel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/stack"
)

// UnsentStack is the id of the stack of a sample that the ring had no room for.
const UnsentStack = uint64(bpfSpecialStackSTACK_UNSENT)

// Stack is the result of a walk in the kernel.
type Stack struct {
	ID uint64
	// Frames holds the leaf first, and begins with KernelDepth frames in the kernel.
	Frames      []Frame
	KernelDepth int
	Incomplete  stack.Reason
	// Process is set if a frame is AtAddress, or if there is a snapshot.
	Process uint64
	// HandedOver asks for the user stack to be walked from Snapshot.
	HandedOver bool
	Snapshot   *Snapshot
}

// Owner is a process between two changes of its name (or program or cgroup, if processes are described), or a thread.
type Owner struct {
	ID, Process         uint64
	PID, TID, ParentPID int
	Name, ThreadName    string
	Cgroup              uint64
	Executable          FileID
}

// File is a file that the kernel has met for the first time.
type File struct {
	ID  FileID
	Key FileKey
	// The thread TID of process PID maps it from Start to End, which are zero if it is the process's executable.
	PID, TID   int
	Start, End uint64
	// Root is equal for processes with the same root directory.
	Root uint64
	// Path starts at the process's root, and MountPath at the root of its mount namespace.
	Path, MountPath string
}

// Flushed follows the records that were in the ring when Flush was called.
type Flushed struct{}

// Reader decodes the ring buffer.
type Reader struct {
	ring      *ringbuf.Reader
	record    ringbuf.Record
	snapshots map[uint32]*Snapshot // under way, by slot
}

// NewReader returns the ring's only reader.
func (k *Kernel) NewReader() (*Reader, error) {
	ring, err := ringbuf.NewReader(k.Map("ring"))
	if err != nil {
		return nil, fmt.Errorf("open ring buffer: %w", err)
	}
	return &Reader{ring: ring, snapshots: map[uint32]*Snapshot{}}, nil
}

// Flush has Next return what the ring holds now, and then Flushed.
func (r *Reader) Flush() error { return r.ring.Flush() }

// Close makes Next fail.
func (r *Reader) Close() error { return r.ring.Close() }

// Next waits for the next *Stack, *Owner, *File, Tally, Hit, Sleep or Flushed.
func (r *Reader) Next() (any, error) {
	for {
		if err := r.ring.ReadInto(&r.record); errors.Is(err, ringbuf.ErrFlushed) {
			return Flushed{}, nil
		} else if err != nil {
			return nil, err
		}
		if record := r.decode(r.record.RawSample); record != nil {
			return record, nil
		}
	}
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

func (r *Reader) decode(raw []byte) any {
	header := view[bpfRecordHeader](raw)
	switch bpfRecordKind(header.Kind) {
	case bpfRecordKindRECORD_STACK:
		return r.decodeStack(split[bpfStackRecord, Frame](raw))
	case bpfRecordKindRECORD_OWNER:
		return decodeOwner(view[bpfOwnerRecord](raw))
	case bpfRecordKindRECORD_TALLY:
		return Tally(view[bpfTallyRecord](raw).Tally)
	case bpfRecordKindRECORD_HIT:
		return decodeHit(view[bpfHitRecord](raw))
	case bpfRecordKindRECORD_WAKE:
		return decodeWake(view[bpfWakeRecord](raw))
	case bpfRecordKindRECORD_FILE:
		return decodeFile(view[bpfFileRecord](raw))
	case bpfRecordKindRECORD_REGISTERS:
		r.snapshots[header.Slot] = newSnapshot(view[bpfRegistersRecord](raw))
	case bpfRecordKindRECORD_MAPPINGS:
		_, mappings := split[bpfMemoryRecord, bpfMapping](raw)
		r.snapshots[header.Slot].addMappings(mappings)
	case bpfRecordKindRECORD_RETURN:
		r.snapshots[header.Slot].addReturn(view[bpfReturnRecord](raw))
	case bpfRecordKindRECORD_MEMORY:
		record, data := split[bpfMemoryRecord, byte](raw)
		r.snapshots[header.Slot].addMemory(record.Address, data)
	}
	return nil
}

func (r *Reader) decodeStack(record *bpfStackRecord, frames []Frame) *Stack {
	s := &Stack{
		ID: record.Id, Process: record.Process, KernelDepth: int(record.KernelDepth),
		Incomplete: reasons[bpfOutcome(record.Outcome)], HandedOver: bpfOutcome(record.Outcome) == bpfOutcomeHANDED_OVER,
	}
	if depth := int(record.Depth); depth > len(frames) {
		roots, oldest := frames[LeafFrames:], depth%RootFrames
		s.Frames = slices.Concat(frames[:LeafFrames], []Frame{Elided}, roots[oldest:], roots[:oldest])
	} else {
		s.Frames = slices.Clone(frames)
	}
	// The kernel gives return addresses for its callers.
	for i := 1; i < s.KernelDepth; i++ {
		s.Frames[i]--
	}
	if record.HasSnapshot != 0 {
		s.Snapshot = r.snapshots[record.Header.Slot]
		delete(r.snapshots, record.Header.Slot)
	}
	return s
}

func decodeOwner(record *bpfOwnerRecord) *Owner {
	return &Owner{
		ID: record.Id, Process: record.Process,
		PID: int(record.Pid), TID: int(record.Tid), ParentPID: int(record.ParentPid),
		Name: unix.ByteSliceToString(record.ProcessName[:]), ThreadName: unix.ByteSliceToString(record.ThreadName[:]),
		Cgroup: record.Cgroup, Executable: FileID(record.Executable),
	}
}

func decodeFile(record *bpfFileRecord) *File {
	file := &File{
		ID: FileID(record.Id), Key: record.Key, PID: int(record.Pid), TID: int(record.Tid),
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
