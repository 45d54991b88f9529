package trigger

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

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
