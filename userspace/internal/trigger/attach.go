package trigger

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Target says for whom a program is attached. The program must still filter what it sees.
type Target struct {
	// Index is given to the program as the low byte of its attach cookie.
	Index uint8
	// Processes lists the recorded processes. User probes are planted in them and in what they start later.
	// It is called again from time to time, from another goroutine. Nil stands for all that our PID namespace sees.
	Processes func() []int
	// Prepare is given a path to each file in which a user probe is about to be planted.
	Prepare func(path string)
	// Note is told what is missing from the recording, from another goroutine too.
	Note func(string)
}

// Attach runs a program of the event's kind on each hit, until the result is closed. For Wall it attaches the clock.
func (e *Event) Attach(program *ebpf.Program, target Target) (attached io.Closer, err error) {
	switch e.Kind {
	case Sampled, Wall:
		attached, err = attachCounter(&e.counter, program, uint64(target.Index))
	case Tracepoint:
		attached, err = e.attachTracepoints(program, target)
	case UserProbe:
		attached, err = e.attachUserProbe(program, target)
	case KernelProbe:
		attached, err = e.attachKernelProbe(program, target)
	default:
		err = errors.New("it has no hook to attach to")
	}
	if err != nil {
		return nil, fmt.Errorf("event %q: %w", e.Type.Event, err)
	}
	return attached, nil
}

// Group closes its members side by side, since detaching one can wait for an RCU grace period.
type Group []io.Closer

// Close closes every member.
func (g Group) Close() error {
	errs := make([]error, len(g))
	var wait sync.WaitGroup
	for i, member := range g {
		wait.Go(func() { errs[i] = member.Close() })
	}
	wait.Wait()
	return errors.Join(errs...)
}

// perfEvent is an open perf event and the link to its program, if it has one.
type perfEvent struct {
	fd   int
	link link.Link
}

func openPerfEvent(attr unix.PerfEventAttr, tid, cpu int) (*perfEvent, error) {
	attr.Size = uint32(unsafe.Sizeof(attr))
	fd, err := unix.PerfEventOpen(&attr, tid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open perf event: %w", err)
	}
	return &perfEvent{fd: fd}, nil
}

// run links a program to the event, or closes the event. The link package cannot give an open perf event a cookie.
func (p *perfEvent) run(program *ebpf.Program, cookie uint64) (err error) {
	request := struct {
		program, target, attachType, flags uint32
		cookie                             uint64
	}{uint32(program.FD()), uint32(p.fd), unix.BPF_PERF_EVENT, 0, cookie}
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_LINK_CREATE, uintptr(unsafe.Pointer(&request)), unsafe.Sizeof(request))
	if err = errno; errno == 0 {
		p.link, err = link.NewFromFD(int(fd))
	}
	if err != nil {
		_ = unix.Close(p.fd)
		return fmt.Errorf("attach BPF program: %w", err)
	}
	return nil
}

func (p *perfEvent) Close() (err error) {
	if p.link != nil {
		err = p.link.Close()
	}
	return errors.Join(err, unix.Close(p.fd))
}

// repeat calls a function again and again, and before each call rests for as long as it is told, given the time that
// the last call took. The result stops that, and waits for the last call.
func repeat(rest func(took time.Duration) time.Duration, function func()) (stop func()) {
	quit := make(chan struct{})
	var wait sync.WaitGroup
	wait.Go(func() {
		for took := time.Duration(0); ; {
			select {
			case <-quit:
				return
			case <-time.After(rest(took)):
			}
			start := time.Now()
			function()
			took = time.Since(start)
		}
	})
	return sync.OnceFunc(func() {
		close(quit)
		wait.Wait()
	})
}
