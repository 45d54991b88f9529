package kernel

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// EventSetting says how many hits of an event share a stack, and what each is worth.
type EventSetting = bpfEventSetting

// Moment is when and in which thread a stack was taken. Only its time is set unless the recording is a trace.
type Moment struct {
	// Time is on the clock of Now.
	Time       time.Duration
	TID, CPU   int
	ThreadName string
}

// Hit is one event of a trace.
type Hit struct {
	Moment
	Tally
}

// Sleep is a stretch of time that a thread spends off a CPU.
type Sleep struct {
	Moment
	// Task stands for the thread.
	Task         uint64
	Owner, Stack uint64
	// End is zero while it lasts.
	End       time.Duration
	Preempted bool
	// Borrowed says that Stack is that of the thread's sleep before.
	Borrowed bool
}

func decodeMoment(m *bpfMoment) Moment {
	return Moment{time.Duration(m.Time), int(m.Tid), int(m.Cpu), unix.ByteSliceToString(m.ThreadName[:])}
}

func decodeHit(record *bpfHitRecord) Hit {
	return Hit{decodeMoment(&record.Moment), Tally(record.Tally)}
}

func decodeWake(record *bpfWakeRecord) Sleep {
	sleep := decodeSleep(record.Task, &record.Sleep)
	sleep.End = time.Duration(record.Time)
	return sleep
}

func decodeSleep(task uint64, s *bpfSleep) Sleep {
	flags := bpfSleepFlag(s.Flags)
	return Sleep{
		Moment: decodeMoment(&s.Start), Task: task, Owner: s.Owner, Stack: s.Stack,
		Preempted: flags&bpfSleepFlagSLEEP_PREEMPTED != 0, Borrowed: flags&bpfSleepFlagSLEEP_BORROWED != 0,
	}
}

// Sleeps lists the sleeps that began in an earlier epoch and still last. Each one's end will come through the ring.
func (k *Kernel) Sleeps() (sleeps []Sleep, err error) {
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

// ForEachTask runs an iterator program on every thread of our PID namespace.
func (k *Kernel) ForEachTask(program string) error {
	iterator, err := link.AttachIter(link.IterOptions{Program: k.Program(program)})
	if err != nil {
		return fmt.Errorf("attach %s: %w", program, err)
	}
	defer func() { _ = iterator.Close() }()
	output, err := iterator.Open()
	if err == nil {
		_, err = io.Copy(io.Discard, output)
		err = errors.Join(err, output.Close())
	}
	if err != nil {
		return fmt.Errorf("run %s: %w", program, err)
	}
	return nil
}

// Missed counts the hits for which the kernel ran no program, because another was running on the CPU.
func (k *Kernel) Missed() (missed int64) {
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
