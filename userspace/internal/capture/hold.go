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
func Hold(pid int, read func([]Thread)) (pause time.Duration, err error) {
	if pid == os.Getpid() {
		return 0, errors.New("a process cannot pause itself")
	}
	h := holder{pid: pid, seen: map[int]bool{}}
	asTracer(func() {
		if err = h.stopAll(); err == nil {
			read(h.threads)
		}
	})
	if err != nil {
		return 0, err
	}
	return time.Since(h.start), nil
}

type holder struct {
	pid     int
	seen    map[int]bool
	threads []Thread
	start   time.Time
}

// stopAll repeats until it finds no new thread. Only a running thread can make another, so that soon happens.
func (h *holder) stopAll() error {
	const maxRounds = 1000
	for range maxRounds {
		known := len(h.seen)
		found, err := listThreads(h.pid, h.seen)
		if err != nil {
			return cmp.Or(exitedError(err), err)
		}
		if len(h.seen) == known {
			break
		}
		if err := h.stopThreads(found); err != nil {
			return err
		}
	}
	if len(h.threads) == 0 {
		return exitedError(unix.ESRCH)
	}
	slices.SortFunc(h.threads, leaderFirst(h.pid))
	return nil
}

func exitedError(err error) error {
	if !proc.Gone(err) {
		return nil
	}
	return fmt.Errorf("it has exited: %w", unix.ESRCH)
}

func leaderFirst(pid int) func(a, b Thread) int {
	// Numbers wrap around, and the unsigned difference keeps the order of creation.
	return func(a, b Thread) int { return cmp.Compare(uint(a.ID-pid), uint(b.ID-pid)) }
}

// stopThreads begins with those in uninterruptible sleep, so that the rest can run while it waits for them.
func (h *holder) stopThreads(threads []Thread) error {
	isSleeper := func(t Thread) bool { return t.State == 'D' }
	others := slices.DeleteFunc(slices.Clone(threads), isSleeper)
	sleepers := slices.DeleteFunc(threads, func(t Thread) bool { return !isSleeper(t) })
	for _, group := range [][]Thread{sleepers, others} {
		seized, err := h.seize(group)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(h.threads, func(t Thread) bool { return !t.Stuck }) {
			h.start = time.Now() // nothing has been paused so far
		}
		h.threads = append(h.threads, stop(seized, sleeperPatience)...)
	}
	return nil
}

func (h *holder) seize(threads []Thread) ([]Thread, error) {
	defer h.reapWhileBlocked()()
	var seized []Thread
	for _, t := range threads {
		err := ptrace(unix.PTRACE_SEIZE, t.ID, 0)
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
				if _, state := proc.NameAndState(id); state == 'Z' && id != h.pid {
					_, _ = unix.Wait4(id, nil, unix.WALL|unix.WNOHANG, nil)
				}
			}
		}
	}()
	return func() { close(done) }
}
