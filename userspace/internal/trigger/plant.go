package trigger

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// probeGroup holds our definitions in tracefs.
const probeGroup = "stackweave"

// planter keeps a probe in chosen processes.
//
// The kernel plants a probe in the address spaces of the threads that have a perf event for it. Children inherit
// the event, so they have the probe from their first instruction, through exec too. That needs a probe defined in
// tracefs: an event of the uprobe PMU reads its path from the memory of whichever process forks, and fails the fork.
type planter struct {
	fs      tracefs
	program *ebpf.Program
	target  Target
	sites   map[definition][]site
	// hasDefined is set once tracefs may hold a definition of ours. attrs is nil until it holds them all.
	hasDefined bool
	attrs      []unix.PerfEventAttr
	// lasting holds the events that the program is linked to, and those of the first threads, which all
	// descendants depend on. The events of later threads are closed once they have left.
	lasting Group
	threads map[int]*plantedThread
	stop    func()
}

// definition is what the sites have in common that are defined as one probe.
type definition struct {
	cookie   uint64
	onReturn bool
}

type plantedThread struct {
	events Group
	// missed counts the rounds of follow since the thread was last listed.
	missed int
}

func plantInProcesses(sites []site, program *ebpf.Program, target Target) (io.Closer, error) {
	fs, err := openTracefs()
	if err != nil {
		return nil, err
	}
	p := &planter{
		fs: fs, program: program, target: target,
		sites: map[definition][]site{}, threads: map[int]*plantedThread{}, stop: func() {},
	}
	for _, s := range sites {
		shared := definition{s.cookie(target.Index), s.onReturn}
		p.sites[shared] = append(p.sites[shared], s)
	}
	if err := p.follow(); err != nil {
		_ = p.Close()
		return nil, err
	}
	for _, thread := range p.threads {
		p.lasting, thread.events = append(p.lasting, thread.events...), nil
	}
	p.stop = repeat(sparingly, func() { _ = p.follow() }) // A thread that fails is tried again.
	return p, nil
}

// follow plants the probe in the recorded threads that have no event of their own.
func (p *planter) follow() (firstErr error) {
	for _, thread := range p.threads {
		thread.missed++
	}
	for _, pid := range p.target.Processes() {
		tids, _ := proc.Threads(pid)
		for _, tid := range tids {
			if thread := p.threads[tid]; thread != nil {
				thread.missed = 0
			} else if err := p.plant(tid); firstErr == nil && !errors.Is(err, unix.ESRCH) {
				firstErr = err
			}
		}
	}
	for tid, thread := range p.threads {
		// By the second miss, the children that inherited this thread's events have their own.
		if thread.missed >= 2 {
			_ = thread.events.Close()
			delete(p.threads, tid)
		}
	}
	return firstErr
}

func (p *planter) plant(tid int) error {
	if p.attrs == nil {
		if err := p.define(tid); err != nil {
			return err
		}
	}
	thread := &plantedThread{}
	for _, attr := range p.attrs {
		event, err := openInherited(attr, tid)
		if err != nil {
			_ = thread.events.Close()
			return err
		}
		thread.events = append(thread.events, event)
	}
	p.threads[tid] = thread
	return nil
}

// openInherited opens a probe's event for a thread and all that it starts.
//
// When it switches between related threads, the kernel may swap their events, and then one that exits takes the
// other's probe with it. Linux 6.12 does not swap events that read their count. Before that, an event of its
// own protects each thread from the time that follow finds it.
func openInherited(attr unix.PerfEventAttr, tid int) (*perfEvent, error) {
	attr.Bits |= unix.PerfBitInherit
	pinned := attr
	pinned.Sample_type = unix.PERF_SAMPLE_READ | unix.PERF_SAMPLE_TID
	if event, err := openPerfEvent(pinned, tid, -1); !errors.Is(err, unix.EINVAL) {
		return event, err
	}
	return openPerfEvent(attr, tid, -1)
}

// define makes the definitions and links the program to them, through events of the first thread.
//
// These events must not be inherited. A copy would share the link, and detach the program for everyone when its
// thread exits. Without Linux commit 978c4486cca5, the second one to do so crashes the kernel.
func (p *planter) define(tid int) error {
	list, err := p.fs.lockProbes()
	if err != nil {
		return err
	}
	defer func() { _ = list.Close() }()
	var attrs []unix.PerfEventAttr
	var events Group
	for shared, sites := range p.sites {
		p.hasDefined = true
		attr, err := p.fs.defineProbe(list, fmt.Sprintf("p%x", rand.Uint64()), sites)
		var event *perfEvent
		if err == nil {
			event, err = openPerfEvent(attr, tid, -1)
		}
		if err == nil {
			err = event.run(p.program, shared.cookie)
		}
		if err != nil {
			_ = events.Close()
			return fmt.Errorf("plant the probe: %w", err)
		}
		attrs, events = append(attrs, attr), append(events, event)
	}
	p.attrs, p.lasting = attrs, events
	return nil
}

func (p *planter) Close() (err error) {
	p.stop()
	for _, thread := range p.threads {
		p.lasting = append(p.lasting, thread.events...)
	}
	for _, event := range p.lasting {
		err = errors.Join(err, event.Close())
	}
	if p.hasDefined {
		// Taking the lock removes the definitions, which nothing uses now.
		list, lockErr := p.fs.lockProbes()
		if err = errors.Join(err, lockErr); lockErr == nil {
			_ = list.Close()
		}
	}
	p.fs.close()
	return err
}

// lockProbes opens the list of user probes, and removes our definitions that nothing uses, such as those of a
// recording that was killed. The lock keeps other recordings from doing that to one that is about to be used.
func (t tracefs) lockProbes() (*os.File, error) {
	list, err := os.OpenFile(t.path("uprobe_events"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, fmt.Errorf("open uprobe_events in tracefs: %w", err)
	}
	if err := unix.Flock(int(list.Fd()), unix.LOCK_EX); err != nil {
		_ = list.Close()
		return nil, fmt.Errorf("lock uprobe_events in tracefs: %w", err)
	}
	for word := range strings.FieldsSeq(readLine(t.path("uprobe_events"))) {
		if name, ours := strings.CutPrefix(strings.TrimLeft(word, "pr"), ":"+probeGroup+"/"); ours {
			_, _ = fmt.Fprintf(list, "-:%s/%s\n", probeGroup, name) // The kernel refuses while it is in use.
		}
	}
	return list, nil
}

func (t tracefs) defineProbe(list *os.File, name string, sites []site) (unix.PerfEventAttr, error) {
	for _, s := range sites {
		place := fmt.Sprintf("%s:%#x", descriptorPath(s.file), s.offset)
		if s.semaphore != 0 {
			place += fmt.Sprintf("(%#x)", s.semaphore)
		}
		kind := 'p'
		if s.onReturn {
			kind = 'r'
		}
		if _, err := fmt.Fprintf(list, "%c:%s/%s %s\n", kind, probeGroup, name, place); err != nil {
			return unix.PerfEventAttr{}, err
		}
	}
	return t.attributes(probeGroup + ":" + name)
}
