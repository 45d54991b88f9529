// Package capture gets the registers and memory of a process at one instant: by pausing it, by catching it as it
// crashes, or from its core file.
package capture

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// Hold pauses every thread of a process, calls read, and lets the process run on. It returns the length of the pause.
// It calls read at most once, on the OS thread that traces: ptrace answers no other, so only read may use ReadVectors.
// No signal is sent or taken from a thread, so the process is unharmed however and whenever the caller ends.
func Hold(pid int, read func([]Thread)) (pause time.Duration, err error) {
	if pid == os.Getpid() {
		return 0, errors.New("a process cannot pause itself")
	}
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		h := holder{pid: pid, seen: map[int]bool{}, acceptExec: attempt > execAttempts}
		asTracer(func() {
			if err = h.stopAll(); err == nil {
				read(h.threads)
			}
		})
		if !h.start.IsZero() {
			pause += time.Since(h.start)
		}
		if !errors.Is(err, errExec) {
			break
		}
	}
	return pause, err
}

// An exec kills the other threads and gives the one that called it the leader's number, which voids what has been found
// so far. So the pause begins again. After execAttempts it puts up with a thread that sleeps in the call.
const maxAttempts, execAttempts = 100, 5

var (
	errExec   = errors.New("it replaces its program again and again, faster than it can be paused")
	errExited = fmt.Errorf("it has exited: %w", unix.ESRCH)
)

// holder is one attempt at a pause. Only the tracing thread touches it, but for pid.
type holder struct {
	pid int
	// seen has each thread that was listed, and threads those of them that were seized and have not exited.
	seen    map[int]bool
	threads []Thread
	// start is zero until a thread has been seized.
	start      time.Time
	acceptExec bool
}

// stopAll repeats until it finds no new thread. Only a running thread can make another, so that soon happens.
func (h *holder) stopAll() error {
	const maxRounds = 1000
	for round := 0; ; round++ {
		ids, err := proc.Threads(h.pid)
		if proc.Gone(err) {
			return errExited
		} else if err != nil {
			return err
		}
		if round == maxRounds || !slices.ContainsFunc(ids, func(id int) bool { return !h.seen[id] }) {
			slices.SortFunc(h.threads, leaderFirst(h.pid))
			return h.verify(ids)
		}
		if err := h.stopThreads(unseenThreads(h.pid, ids, h.seen)); err != nil {
			return err
		}
	}
}

// verify returns errExec unless the threads that are held are all that the process has, which are ids.
func (h *holder) verify(ids []int) error {
	held := map[int]bool{}
	for i := range h.threads {
		t := &h.threads[i]
		_, exists := slices.BinarySearch(ids, t.ID)
		t.InExec = t.Unstopped && proc.InExec(t.ID)
		// The leader's number may have passed to another thread since its name and registers were read.
		if t.ID == h.pid {
			t.Name, _ = proc.NameAndState(t.ID)
		}
		if !exists || t.InExec && !h.acceptExec || t.ID == h.pid && !t.Unstopped && !t.readRegisters() {
			return errExec
		}
		held[t.ID] = true
	}
	for _, id := range ids {
		if held[id] {
			continue
		}
		// A number that vanishes now was that of a thread which still ran.
		if _, state := proc.NameAndState(id); !hasExited(state) || state == 0 && (!h.seen[id] || len(held) == 0) {
			return errExec
		}
	}
	if len(held) == 0 {
		if _, err := proc.LiveThread(h.pid); err == nil {
			return errExec
		}
		return errExited
	}
	return nil
}

func leaderFirst(pid int) func(a, b Thread) int {
	// Numbers wrap around, and the unsigned difference keeps the order of creation.
	return func(a, b Thread) int { return cmp.Compare(uint(a.ID-pid), uint(b.ID-pid)) }
}

// stopThreads begins with those in uninterruptible sleep, so that the rest can run while it waits for them.
func (h *holder) stopThreads(threads []Thread) error {
	var sleepers []Thread
	others := threads[:0]
	for _, t := range threads {
		if t.State == 'D' {
			sleepers = append(sleepers, t)
		} else {
			others = append(others, t)
		}
	}
	for _, group := range [][]Thread{sleepers, others} {
		seized, err := h.seize(group)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(h.threads, func(t Thread) bool { return !t.Unstopped }) {
			h.start = time.Now() // nothing has been paused so far
		}
		h.threads = append(h.threads, stop(seized, h.reap)...)
	}
	return nil
}

// seize overwrites threads with those that it has seized.
func (h *holder) seize(threads []Thread) ([]Thread, error) {
	defer h.reapWhileBlocked()()
	seized := threads[:0]
	for _, t := range threads {
		err := ptrace(unix.PTRACE_SEIZE, t.ID, 0)
		// That may have been a leader which an exec has killed, and whose number has passed on meanwhile.
		for again := 0; again < execAttempts && t.ID == h.pid && errors.Is(err, unix.EPERM); again++ {
			err = ptrace(unix.PTRACE_SEIZE, t.ID, 0)
		}
		if err == nil {
			seized = append(seized, t)
			continue
		}
		status, statusErr := proc.ReadStatus(t.ID)
		switch {
		case proc.Gone(err) || statusErr != nil || hasExited(status.State):
		case status.Tracer == unix.Gettid(): // an exec gave a thread of ours the leader's number
		case status.Tracer != 0:
			return nil, fmt.Errorf("process %d already traces it", status.Tracer)
		default:
			return nil, fmt.Errorf("attach (this takes root, or its own user and a kernel.yama.ptrace_scope that allows it): %w", err)
		}
	}
	return seized, nil
}

// reap releases a thread that has exited, for which an exec may be waiting. The leader's status is its parent's.
func (h *holder) reap(tid int) {
	if tid != h.pid {
		_, _ = unix.Wait4(tid, nil, unix.WALL|unix.WNOHANG, nil)
	}
}

// reapWhileBlocked breaks a deadlock: an exec waits for us to reap the threads that it killed, and holds a lock that
// our next seize needs. It returns the function that ends the watch.
func (h *holder) reapWhileBlocked() func() {
	done, ticker := make(chan struct{}), time.NewTicker(sleeperPatience)
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			ids, _ := proc.Threads(h.pid)
			for _, id := range ids {
				if _, state := proc.NameAndState(id); state == 'Z' {
					h.reap(id)
				}
			}
		}
	}()
	return func() { close(done) }
}
