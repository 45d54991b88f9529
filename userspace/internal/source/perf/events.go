package perf

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const (
	// A user may lock 516 kB for each CPU, and RLIMIT_MEMLOCK beyond that.
	largestRing, smallestRing = 8 << 20, 128 << 10
	// A record's size has 16 bits. Every sample takes room for the whole copy, however little stack there is.
	largestCopy      = 63 << 10
	fewestCopiesHeld = 16
	// A thread that starts while its process's events are opened may inherit none, so the list is read again.
	mostListings = 4
	// ownThread and everyThread stand in place of a thread's id. The former is for the command that it will start.
	ownThread, everyThread = 0, -1
)

// events are the perf events of a recording. All those of one CPU write to one ring.
type events struct {
	config      *Config
	descriptors []int
	// waiting are the descriptors that enable switches on. A command's exec switches on its own.
	waiting []int
	rings   map[int]*ring // by CPU
	byID    map[uint64]origin

	ringSize               int
	withKernel, countsLost bool
}

// origin is where a sample comes from. An event that a thread has inherited reports the one that was opened.
type origin struct{ event, thread int }

var errNoRoom = errors.New("map perf's buffer: too little memory may be locked (see ulimit -l)")

// openEvents asks for the most that might be allowed, and then for less.
func openEvents(config *Config) (*events, error) {
	ringSize, withKernel, countsLost := largestRing, true, true
	for {
		e := &events{
			config: config, rings: map[int]*ring{}, byID: map[uint64]origin{},
			ringSize: ringSize, withKernel: withKernel, countsLost: countsLost,
		}
		err := e.open()
		if err == nil {
			return e, nil
		}
		e.close()
		switch {
		case errors.Is(err, unix.EINVAL) && countsLost:
			countsLost = false // PERF_FORMAT_LOST came with Linux 6.0
		case errors.Is(err, os.ErrPermission) && withKernel:
			withKernel = false
		case errors.Is(err, errNoRoom) && ringSize > smallestRing:
			ringSize /= 2
		case errors.Is(err, unix.EACCES):
			return nil, fmt.Errorf("%w (%s)", err, config.permissionNeeded())
		case errors.Is(err, unix.EMFILE):
			return nil, fmt.Errorf("%w (each thread takes descriptors on each CPU: raise ulimit -Hn, or record a cgroup)", err)
		default:
			return nil, err
		}
	}
}

func (c *Config) byProcess() bool { return len(c.PIDs) > 0 || c.Command != nil }

func (c *Config) permissionNeeded() string {
	switch {
	case len(c.PIDs) > 0:
		return "the process must be your own, and kernel.perf_event_paranoid must be 2 or less"
	case c.Command != nil:
		return "kernel.perf_event_paranoid must be 2 or less"
	}
	return "that needs CAP_PERFMON, or kernel.perf_event_paranoid at 0 or less"
}

func (e *events) copySize() int { return min(largestCopy, e.ringSize/fewestCopiesHeld) }

func (e *events) open() error {
	if !e.config.byProcess() {
		return e.openFor(everyThread)
	}
	if e.config.Cgroup != nil {
		return errors.New("a cgroup together with processes needs BPF")
	}
	if e.config.Command != nil {
		if err := e.openFor(ownThread); err != nil {
			return err
		}
	}
	for _, pid := range e.config.PIDs {
		if err := e.openThreadsOf(pid); err != nil {
			return err
		}
	}
	return nil
}

func (e *events) openThreadsOf(pid int) error {
	opened := map[int]bool{}
	for range mostListings {
		threads, _ := proc.Threads(pid)
		before := len(opened)
		for _, tid := range threads {
			if opened[tid] {
				continue
			}
			opened[tid] = true
			if err := e.openFor(tid); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
		if len(opened) == before {
			break
		}
	}
	return nil
}

func (e *events) openFor(thread int) error {
	hasSideBand := false
	for index, event := range e.config.Events {
		if event == nil {
			continue
		}
		attrs, cpus, err := event.WithoutBPF()
		if err != nil {
			return err
		}
		if attrs[0].Bits&unix.PerfBitExcludeUser != 0 && !e.withKernel {
			return fmt.Errorf("event %q is in the kernel, which needs CAP_PERFMON", event.Type.Event)
		}
		if !hasSideBand {
			hasSideBand = true
			attrs[0].Bits |= unix.PerfBitMmap | unix.PerfBitMmap2 | unix.PerfBitComm | unix.PerfBitCommExec | unix.PerfBitTask
		}
		for _, attr := range attrs {
			e.askForCopies(&attr, thread)
			for _, cpu := range cpus {
				if err := e.openOn(cpu, &attr, origin{index, thread}); err != nil {
					return fmt.Errorf("event %q: %w", event.Type.Event, event.Explain(err))
				}
			}
		}
	}
	return nil
}

func (e *events) askForCopies(attr *unix.PerfEventAttr, thread int) {
	attr.Size = uint32(unsafe.Sizeof(*attr))
	attr.Sample_type, attr.Sample_regs_user, attr.Sample_stack_user = sampleType, registerMask, uint32(e.copySize())
	attr.Clockid, attr.Wakeup = unix.CLOCK_MONOTONIC, uint32(e.ringSize/8)
	attr.Bits |= unix.PerfBitDisabled | unix.PerfBitSampleIDAll | unix.PerfBitUseClockID | unix.PerfBitWatermark | unix.PerfBitExcludeHv
	switch thread {
	case everyThread:
	case ownThread:
		attr.Bits |= unix.PerfBitInherit | unix.PerfBitEnableOnExec
	default:
		// It runs from now on, so that a thread which starts before all are open inherits events that count.
		attr.Bits = attr.Bits&^unix.PerfBitDisabled | unix.PerfBitInherit
	}
	if e.countsLost {
		attr.Read_format = unix.PERF_FORMAT_LOST
	}
	if !e.withKernel {
		attr.Bits |= unix.PerfBitExcludeKernel | unix.PerfBitExcludeCallchainKernel
	}
}

func (e *events) openOn(cpu int, attr *unix.PerfEventAttr, from origin) error {
	target, flags := from.thread, unix.PERF_FLAG_FD_CLOEXEC
	if cgroup := e.config.Cgroup; cgroup != nil {
		target, flags = int(cgroup.Fd()), flags|unix.PERF_FLAG_PID_CGROUP
	}
	fd, err := unix.PerfEventOpen(attr, target, cpu, -1, flags)
	if err != nil {
		return fmt.Errorf("open perf event: %w", err)
	}
	if e.descriptors = append(e.descriptors, fd); from.thread == everyThread {
		e.waiting = append(e.waiting, fd)
	}
	var id uint64
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.PERF_EVENT_IOC_ID, uintptr(unsafe.Pointer(&id))); errno != 0 {
		return fmt.Errorf("identify perf event: %w", errno)
	}
	e.byID[id] = from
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

func (e *events) enable() error { return control(e.waiting, "enable", unix.PERF_EVENT_IOC_ENABLE) }

// disable stops the events in every process that has inherited them.
func (e *events) disable() error {
	return control(e.descriptors, "disable", unix.PERF_EVENT_IOC_DISABLE)
}

func control(descriptors []int, verb string, request uint) (err error) {
	for _, fd := range descriptors {
		err = errors.Join(err, os.NewSyscallError(verb+" perf event", unix.IoctlSetInt(fd, request, 0)))
	}
	return err
}

// lost counts the records that the rings had no room for. Older kernels say that in a record, once there is room.
func (e *events) lost() (total int64) {
	for _, fd := range e.descriptors {
		if !e.countsLost {
			break
		}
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
