package perfcopy

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

const (
	// A user may lock 516 kB for each CPU, and RLIMIT_MEMLOCK beyond that.
	largestRing, smallestRing = 8 << 20, 128 << 10
	// A record's size has 16 bits. Every sample takes room for the whole copy, however little stack there is.
	largestCopy      = 63 << 10
	fewestCopiesHeld = 16
)

// events are the perf events of the calling thread, which its next child inherits and switches on at its exec.
type events struct {
	descriptors []int
	rings       map[int]*ring // by CPU
	indexByID   map[uint64]int

	ringSize   int
	withKernel bool
}

var errNoRoom = errors.New("map perf's buffer: too little memory may be locked (see ulimit -l)")

// openEvents asks for the most that might be allowed, and then for less.
func openEvents(triggers []*trigger.Event) (*events, error) {
	for ringSize, withKernel := largestRing, true; ; {
		e := &events{rings: map[int]*ring{}, indexByID: map[uint64]int{}, ringSize: ringSize, withKernel: withKernel}
		err := e.open(triggers)
		if err == nil {
			return e, nil
		}
		e.close()
		switch {
		case errors.Is(err, os.ErrPermission) && withKernel:
			withKernel = false
		case errors.Is(err, errNoRoom) && ringSize > smallestRing:
			ringSize /= 2
		case errors.Is(err, unix.EACCES):
			return nil, fmt.Errorf("%w (kernel.perf_event_paranoid must be 2 or less)", err)
		default:
			return nil, err
		}
	}
}

func (e *events) copySize() int { return min(largestCopy, e.ringSize/fewestCopiesHeld) }

func (e *events) open(triggers []*trigger.Event) error {
	for index, event := range triggers {
		attrs, cpus, err := event.WithoutBPF()
		if err != nil {
			return err
		}
		if attrs[0].Bits&unix.PerfBitExcludeUser != 0 && !e.withKernel {
			return fmt.Errorf("event %q is in the kernel, which needs CAP_PERFMON", event.Type.Event)
		}
		if index == 0 {
			attrs[0].Bits |= unix.PerfBitMmap | unix.PerfBitMmap2 | unix.PerfBitComm | unix.PerfBitCommExec | unix.PerfBitTask
		}
		for _, attr := range attrs {
			e.askForCopies(&attr)
			for _, cpu := range cpus {
				if err := e.openOn(cpu, &attr, index); err != nil {
					return fmt.Errorf("event %q: %w", event.Type.Event, event.Explain(err))
				}
			}
		}
	}
	return nil
}

func (e *events) askForCopies(attr *unix.PerfEventAttr) {
	attr.Size = uint32(unsafe.Sizeof(*attr))
	attr.Sample_type, attr.Sample_regs_user, attr.Sample_stack_user = sampleType, registerMask, uint32(e.copySize())
	attr.Clockid, attr.Wakeup, attr.Read_format = unix.CLOCK_MONOTONIC, uint32(e.ringSize/8), unix.PERF_FORMAT_LOST
	attr.Bits |= unix.PerfBitInherit | unix.PerfBitEnableOnExec | unix.PerfBitSampleIDAll | unix.PerfBitUseClockID |
		unix.PerfBitWatermark | unix.PerfBitExcludeHv
	if !e.withKernel {
		attr.Bits |= unix.PerfBitExcludeKernel | unix.PerfBitExcludeCallchainKernel
	}
}

func (e *events) openOn(cpu int, attr *unix.PerfEventAttr, index int) error {
	fd, err := unix.PerfEventOpen(attr, 0, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("open perf event: %w", err)
	}
	e.descriptors = append(e.descriptors, fd)
	var id uint64
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.PERF_EVENT_IOC_ID, uintptr(unsafe.Pointer(&id))); errno != 0 {
		return fmt.Errorf("identify perf event: %w", errno)
	}
	e.indexByID[id] = index
	if shared := e.rings[cpu]; shared != nil {
		return os.NewSyscallError("share perf's buffer", unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_OUTPUT, shared.fd))
	}
	mapped, err := mapRing(fd, e.ringSize)
	if err != nil {
		return errNoRoom
	}
	e.rings[cpu] = mapped
	return nil
}

// disable stops the events in every process that has inherited them.
func (e *events) disable() (err error) {
	for _, fd := range e.descriptors {
		err = errors.Join(err, os.NewSyscallError("disable perf event", unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_DISABLE, 0)))
	}
	return err
}

// lost counts the records that the rings had no room for.
func (e *events) lost() (total int64) {
	for _, fd := range e.descriptors {
		reading := make(fields, 16)
		if _, err := unix.Read(fd, reading); err == nil {
			reading.word()
			total += int64(reading.word())
		}
	}
	return total
}

func (e *events) close() {
	for _, r := range e.rings {
		_ = unix.Munmap(r.memory)
	}
	for _, fd := range e.descriptors {
		_ = unix.Close(fd)
	}
}
