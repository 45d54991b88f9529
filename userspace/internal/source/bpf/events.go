package bpf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/source"
)

// EventSetting says how many hits of an event share a stack, and what each is worth.
type EventSetting = bpfEventSetting

func decodeMoment(m *bpfMoment) source.Moment {
	return source.Moment{Time: time.Duration(m.Time), TID: int(m.Tid), CPU: int(m.Cpu), ThreadName: unix.ByteSliceToString(m.ThreadName[:])}
}

func decodeHit(record *bpfHitRecord) source.Hit {
	return source.Hit{Moment: decodeMoment(&record.Moment), Tally: decodeTally(&record.Tally), Signal: syscall.Signal(record.Signal)}
}

func decodeWake(record *bpfWakeRecord) source.Sleep {
	sleep := decodeSleep(record.Task, &record.Sleep)
	sleep.End = time.Duration(record.Time)
	return sleep
}

func decodeSleep(task uint64, s *bpfSleep) source.Sleep {
	flags := bpfSleepFlag(s.Flags)
	return source.Sleep{
		Moment: decodeMoment(&s.Start), Task: task, Owner: s.Owner, Stack: s.Stack,
		Preempted: flags&bpfSleepFlagSLEEP_PREEMPTED != 0, Borrowed: flags&bpfSleepFlagSLEEP_BORROWED != 0,
		Woken: decodeMoment(&s.Waker.Moment), Waker: source.Waker{Kind: source.WakerKind(s.Waker.Kind), Owner: s.Waker.Owner, Stack: s.Waker.Stack},
	}
}

func decodeSplit(record *bpfSplitRecord) source.Split {
	waker := source.Waker{Kind: source.WakerKind(record.WakerKind), Owner: record.WakerOwner, Stack: record.WakerStack}
	return source.Split{ID: record.Id, Stack: record.Stack, Waker: waker}
}

// Sleeps lists the sleeps that began in an earlier epoch and still last. Each one's end will come through the ring.
func (k *Kernel) Sleeps() (sleeps []source.Sleep, err error) {
	const batch = 1024
	tasks, values := make([]uint64, batch), make([]bpfSleep, batch)
	var cursor ebpf.MapBatchCursor
	for err == nil {
		var count int
		count, err = k.Map("sleeps").BatchLookup(&cursor, tasks, values, nil)
		for i := range values[:count] {
			if s := &values[i]; bpfSleepFlag(s.Flags)&bpfSleepFlagSLEEP_ASLEEP != 0 && s.Epoch != k.slots.epoch {
				sleeps = append(sleeps, decodeSleep(tasks[i], s))
			}
		}
	}
	if !errors.Is(err, ebpf.ErrKeyNotExist) {
		return sleeps, fmt.Errorf("list sleeping threads: %w", err)
	}
	return sleeps, nil
}

// Attach starts a program that names its own hook.
func (k *Kernel) Attach(program string) (io.Closer, error) {
	attached, err := link.AttachTracing(link.TracingOptions{Program: k.Program(program)})
	if err != nil {
		return nil, fmt.Errorf("attach %s: %w", program, err)
	}
	return attached, nil
}

// Rehearse sends a stack for each thread of our PID namespace, running or not, and counts none.
func (k *Kernel) Rehearse() error {
	rehearsing := k.collection.Variables["rehearsing"]
	if err := rehearsing.Set(true); err != nil {
		return err
	}
	return errors.Join(k.FindSleepers(), rehearsing.Set(false))
}

// FindSleepers begins a sleep for each thread of our PID namespace that is off its CPU, and sends its stack.
func (k *Kernel) FindSleepers() error {
	iterator, err := link.AttachIter(link.IterOptions{Program: k.Program(SleepersProgram)})
	if err != nil {
		return fmt.Errorf("attach %s: %w", SleepersProgram, err)
	}
	defer func() { _ = iterator.Close() }()
	output, err := iterator.Open()
	if err == nil {
		// The program asks for a thread again while the ring has no room.
		for _, err = io.Copy(io.Discard, output); errors.Is(err, unix.EAGAIN); _, err = io.Copy(io.Discard, output) {
			time.Sleep(time.Millisecond)
		}
		err = errors.Join(err, output.Close())
	}
	if err != nil {
		return fmt.Errorf("run %s: %w", SleepersProgram, err)
	}
	return nil
}

// missed counts the hits for which the kernel ran no program, because another was running on the CPU.
func (k *Kernel) missed() (missed int64) {
	for _, program := range k.collection.Programs {
		if stats, err := program.Stats(); err == nil {
			missed += int64(stats.RecursionMisses)
		}
	}
	return missed
}

// Now returns the time since boot, with that spent suspended, as BPF programs see it.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano()) - namespaceOffset()
}

// namespaceOffset is what our time namespace adds to the kernel's boot clock.
var namespaceOffset = sync.OnceValue(func() time.Duration {
	text, _ := os.ReadFile("/proc/self/timens_offsets")
	_, offset, _ := strings.Cut(string(text), "boottime")
	var seconds, nanoseconds time.Duration
	_, _ = fmt.Sscan(offset, &seconds, &nanoseconds)
	return seconds*time.Second + nanoseconds
})
