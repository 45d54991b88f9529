package bpf

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// largestRecord allows a page for what comes before a stack's frames or a chain's links, and for any other record's head.
const largestRecord = 4096 + max(8*uint64(bpfFrameLimitLEAF_FRAMES+bpfFrameLimitROOT_FRAMES), 16*uint64(bpfLinkLimitLEAF_LINKS+bpfLinkLimitROOT_LINKS))

var errFlushed = errors.New("the ring was flushed")

// ring reads a ring buffer in place. It waits in Go's own poller: a thread that blocks in a system call of its own has
// the scheduler wake others, which costs more than the records do.
type ring struct {
	file   *os.File
	waiter syscall.RawConn
	// data has the ring's size, and then its start again, so that no record wraps.
	consumerPage, producerPages, data []byte
	size                              uint64
	consumed, produced                *atomic.Uint64
	// position is where the next record lies, and known how far records are known to reach.
	position, known uint64
	// flushAt, unless zero, is the position at which a flush is due, plus one.
	flushAt atomic.Uint64
	// mapped is held for reading while the pages are in use.
	mapped sync.RWMutex
	closed atomic.Bool
}

func openRing(buffer *ebpf.Map) (_ *ring, err error) {
	// The poller closes what it is given, so it gets a descriptor that stands for the map's.
	descriptor, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open the ring buffer: %w", err)
	}
	r, page := &ring{size: uint64(buffer.MaxEntries())}, os.Getpagesize()
	err = errors.Join(unix.EpollCtl(descriptor, unix.EPOLL_CTL_ADD, buffer.FD(), &unix.EpollEvent{Events: unix.EPOLLIN}), unix.SetNonblock(descriptor, true))
	if err == nil {
		r.consumerPage, err = unix.Mmap(buffer.FD(), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err == nil {
		r.producerPages, err = unix.Mmap(buffer.FD(), int64(page), page+int(r.size+min(r.size, largestRecord)), unix.PROT_READ, unix.MAP_SHARED)
	}
	if r.file = os.NewFile(uintptr(descriptor), "ring"); err == nil {
		r.waiter, err = r.file.SyscallConn()
	}
	if err != nil {
		r.close()
		return nil, fmt.Errorf("map the ring buffer: %w", err)
	}
	r.consumed, r.produced = (*atomic.Uint64)(unsafe.Pointer(&r.consumerPage[0])), (*atomic.Uint64)(unsafe.Pointer(&r.producerPages[0]))
	r.data = r.producerPages[page:]
	return r, nil
}

// read lends records to a function, until that returns false. Only one goroutine may call it.
func (r *ring) read(use func(record []byte) (more bool)) error {
	r.mapped.RLock()
	defer r.mapped.RUnlock()
	for !r.closed.Load() {
		if at := r.flushAt.Load(); at != 0 && r.position >= at-1 && r.flushAt.CompareAndSwap(at, 0) {
			return errFlushed
		}
		if r.position == r.known && !r.hasRecords(0) {
			if err := r.waiter.Read(r.hasRecords); errors.Is(err, os.ErrDeadlineExceeded) {
				_ = r.file.SetReadDeadline(time.Time{}) // it fails only once closed
			} else if err != nil {
				return err
			}
			continue
		}
		record := r.data[r.position&(r.size-1):]
		header := atomic.LoadUint32((*uint32)(unsafe.Pointer(&record[0])))
		if header&unix.BPF_RINGBUF_BUSY_BIT != 0 {
			// Its writer need not wake us, and may have been preempted.
			time.Sleep(10 * time.Microsecond)
			continue
		}
		end := unix.BPF_RINGBUF_HDR_SZ + header&^unix.BPF_RINGBUF_DISCARD_BIT
		more := header&unix.BPF_RINGBUF_DISCARD_BIT != 0 || use(record[unix.BPF_RINGBUF_HDR_SZ:end])
		r.position += uint64(end+7) &^ 7
		if r.consumed.Store(r.position); !more {
			return nil
		}
	}
	return os.ErrClosed
}

func (r *ring) hasRecords(uintptr) bool {
	r.known = r.produced.Load()
	return r.position != r.known
}

// flush has read return errFlushed once it has lent all the records that there are now.
func (r *ring) flush() error {
	r.mapped.RLock()
	defer r.mapped.RUnlock()
	if r.closed.Load() {
		return os.ErrClosed
	}
	r.flushAt.Store(r.produced.Load() + 1)
	return r.file.SetReadDeadline(time.Unix(1, 0))
}

// close ends a read that is under way, and waits for that.
func (r *ring) close() {
	if r.closed.Swap(true) {
		return
	}
	_ = r.file.Close()
	r.mapped.Lock()
	defer r.mapped.Unlock()
	_ = unix.Munmap(r.consumerPage)
	_ = unix.Munmap(r.producerPages)
}
