package trigger

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// everyCPU keeps counters open on each online CPU.
type everyCPU struct {
	counters []counter
	program  *ebpf.Program
	cookie   uint64
	events   map[counterOnCPU]*cpuEvent
	stop     func()
}

type counterOnCPU struct{ counter, cpu int }

type cpuEvent struct {
	*perfEvent
	timeEnabled uint64
}

func attachCounter(c *counter, program *ebpf.Program, cookie uint64) (*everyCPU, error) {
	all := &everyCPU{counters: c.staggered(), program: program, cookie: cookie, events: map[counterOnCPU]*cpuEvent{}, stop: func() {}}
	// A hybrid processor may offer an event on some of its cores only.
	if err := all.openMissing(); err != nil && (len(all.events) == 0 || !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENODEV)) {
		_ = all.Close()
		return nil, c.explain(err)
	}
	// A CPU that returns misses at most a twentieth of a long recording, which is seldom disturbed to look for it.
	start := time.Now()
	rest := func(time.Duration) time.Duration { return min(max(time.Since(start)/20, time.Second/2), 5*time.Second) }
	all.stop = repeat(rest, func() {
		all.dropStopped()
		_ = all.openMissing() // A CPU that is on its way up or down is tried again.
	})
	return all, nil
}

func (a *everyCPU) openMissing() (firstErr error) {
	cpus, err := onlineCPUs()
	if err != nil {
		return err
	}
	for i := range a.counters {
		covered, _ := parseRanges(a.counters[i].cpus)
		for _, cpu := range cpus {
			if where := (counterOnCPU{i, cpu}); a.events[where] == nil && (covered == nil || slices.Contains(covered, cpu)) {
				firstErr = cmp.Or(firstErr, a.open(where))
			}
		}
	}
	return firstErr
}

func (a *everyCPU) open(where counterOnCPU) error {
	event, err := openPerfEvent(a.counters[where.counter].attributes(), -1, where.cpu)
	if err != nil {
		return err
	}
	if err := event.run(a.program, a.cookie); err != nil {
		return err
	}
	if err := unix.IoctlSetInt(event.fd, unix.PERF_EVENT_IOC_ENABLE, 0); err != nil {
		_ = event.Close()
		return fmt.Errorf("enable perf event: %w", err)
	}
	a.events[where] = &cpuEvent{perfEvent: event}
	return nil
}

// dropStopped closes the events whose time stands still. The kernel stops an event for good when its CPU goes
// offline, and the CPU may be back before the online list is next read.
func (a *everyCPU) dropStopped() {
	for where, event := range a.events {
		var reading [16]byte
		_, err := unix.Read(event.fd, reading[:])
		if now := binary.LittleEndian.Uint64(reading[8:]); err == nil && now != event.timeEnabled {
			event.timeEnabled = now
			continue
		}
		_ = event.Close()
		delete(a.events, where)
	}
}

func (a *everyCPU) Close() (err error) {
	a.stop()
	for _, event := range a.events {
		err = errors.Join(err, event.Close())
	}
	clear(a.events)
	return err
}
