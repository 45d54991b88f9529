package inspect

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/golang"
)

// goCopy is what the pause takes from Go's runtime. It is walked once the process runs again.
type goCopy struct {
	// models are copied whole. Each goroutine has one: itself, or another with the same calls and state.
	models []golang.Goroutine
	found  []foundGoroutine
	// now is the time of the pause on the process's monotonic clock, or zero.
	now int64
}

// foundGoroutine is all in which a goroutine differs from its model.
type foundGoroutine struct {
	id, parent, sp uint64
	waitSince      int64
	model          int
}

// goFile is what a file holds of Go's runtime.
type goFile struct {
	scheduler *golang.Scheduler
	err       error
}

// findGo returns the first runtime of Go, or nil, and where its file is loaded.
func (s *space) findGo() (_ *golang.Scheduler, bias uint64, err error) {
	if slices.Contains(s.options.Runtimes, runtimes.None) {
		return nil, 0, nil
	}
	for i := range s.mappings {
		m := &s.mappings[i]
		if !m.Executable {
			continue
		}
		// A core's other files are opened only if a stack needs them.
		f := s.opened[keyOf(m)]
		if f == nil || f.err != nil {
			continue
		}
		if f.golang == nil {
			f.golang = &goFile{}
			f.golang.scheduler, f.golang.err = golang.FindScheduler(f.ELF)
		}
		if f.golang.scheduler != nil {
			bias, _ = f.Bias(m.Start, m.Offset)
			return f.golang.scheduler, bias, nil
		}
		err = cmp.Or(err, f.golang.err)
	}
	return nil, 0, err
}

// readGo copies the goroutines.
func (s *space) readGo() {
	scheduler, bias, err := s.findGo()
	var list *golang.List
	if scheduler != nil {
		list, err = scheduler.List(s, bias)
	}
	if list != nil {
		models := newModels(s)
		s.golang.found = make([]foundGoroutine, 0, list.Len())
		err = list.Read(s.gathers(), func(g *golang.Goroutine) {
			s.golang.found = append(s.golang.found, foundGoroutine{g.ID, g.Parent, g.SP, g.WaitSince, models.choose(g)})
		})
		s.golang.models = models.all
	}
	if err != nil {
		s.note("goroutines are missing: %v", err)
	}
}

// readGoClock notes the time of the pause. It leaves it unknown if the process is in another time namespace.
func (l *live) readGoClock() {
	if len(l.golang.found) == 0 {
		return
	}
	ours, _ := os.Readlink("/proc/self/ns/time")
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/time", l.process.PID))
	var now unix.Timespec
	if ours == theirs && unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) == nil {
		l.golang.now = now.Nano()
	}
}
