package perf

import (
	"bytes"
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

// sampleType says what a sample holds. Other records end in the same identifier, thread and time.
const sampleType = unix.PERF_SAMPLE_IDENTIFIER | unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME |
	unix.PERF_SAMPLE_CALLCHAIN | unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER

const (
	headerSize = 8
	// Entries of a call chain from here up mark whose frames follow.
	firstContextMarker = 1<<64 - 4095
)

// record is one of the types below, with the time at which the kernel wrote it.
type record struct {
	time uint64
	body any
}

type thread struct{ pid, tid int }

type sample struct {
	thread
	eventID uint64
	kernel  []uint64
	// chain is the kernel's walk of the user stack by frame pointers: rip, and then a return address for each.
	chain     []uint64
	abi       uint64
	registers stack.Registers
	stack     []byte // from rsp upwards
}

type mapped struct {
	thread
	proc.Mapping
}

type named struct {
	thread
	name string
	exec bool
}

type forked struct{ child, parent thread }

type exited struct{ thread }

// overrun is how many records a ring had no room for.
type overrun uint64

// fields reads a record that the kernel wrote, so its lengths are trusted.
type fields []byte

func (f *fields) take(size uint64) []byte {
	taken := (*f)[:size]
	*f = (*f)[size:]
	return taken
}

func (f *fields) word() uint64 { return binary.LittleEndian.Uint64(f.take(8)) }
func (f *fields) half() uint32 { return binary.LittleEndian.Uint32(f.take(4)) }

func (f *fields) thread() thread { return thread{int(f.half()), int(f.half())} }

func (f *fields) text() string {
	text, _, _ := bytes.Cut(*f, []byte{0})
	return string(text)
}

// parseRecord copies what it needs out of a record. The body is nil for a type that does not matter.
func parseRecord(data []byte) record {
	kind, misc := binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint16(data[4:])
	f := fields(data[headerSize:])
	if kind == unix.PERF_RECORD_SAMPLE {
		return parseSample(f)
	}
	r := record{time: binary.LittleEndian.Uint64(data[len(data)-16:])}
	switch kind {
	case unix.PERF_RECORD_MMAP2:
		r.body = parseMapping(f)
	case unix.PERF_RECORD_LOST:
		f.word() // the event
		r.body = overrun(f.word())
	case unix.PERF_RECORD_COMM:
		r.body = &named{f.thread(), f.text(), misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0}
	case unix.PERF_RECORD_FORK, unix.PERF_RECORD_EXIT:
		pids, tids := f.thread(), f.thread()
		self, parent := thread{pids.pid, tids.pid}, thread{pids.tid, tids.tid}
		if r.body = (&forked{self, parent}); kind == unix.PERF_RECORD_EXIT {
			r.body = &exited{self}
		}
	}
	return r
}

func parseSample(f fields) record {
	s := &sample{eventID: f.word(), thread: f.thread()}
	time := f.word()
	into := &s.kernel
	for range f.word() {
		// The user's part can hold anything, even what looks like a marker.
		if address := f.word(); address < firstContextMarker || into == &s.chain {
			*into = append(*into, address)
		} else if int64(address) == unix.PERF_CONTEXT_USER {
			into = &s.chain
		}
	}
	if s.abi = f.word(); s.abi != unix.PERF_SAMPLE_REGS_ABI_NONE {
		for _, register := range registerOrder {
			s.registers.Set(register, f.word())
		}
	}
	if size := f.word(); size != 0 {
		room := f.take(size)
		s.stack = bytes.Clone(room[:f.word()])
	}
	return record{time, s}
}

func parseMapping(f fields) *mapped {
	m := &mapped{thread: f.thread()}
	m.Start = f.word()
	m.End, m.Offset = m.Start+f.word(), f.word()
	m.Device, m.Inode = unix.Mkdev(f.half(), f.half()), f.word()
	f.take(16) // the inode's generation, the protection and the flags
	m.Executable = true
	m.Path, m.Deleted = strings.CutSuffix(f.text(), proc.DeletedSuffix)
	if m.Path == "//anon" {
		m.Path = ""
	}
	return m
}
