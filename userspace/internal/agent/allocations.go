package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// choiceLife spares the machine a search of its processes for each probe that asks.
	choiceLife = time.Second
)

// memoryTargets returns the function that lists the processes whose memory is recorded, or nil if none is.
func (o *Options) memoryTargets() (func() []int, error) {
	wanted := slices.ContainsFunc(o.events, func(list string) bool {
		events := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
		return slices.Contains(events, stack.AllocEvent) || slices.Contains(events, stack.HeapEvent)
	})
	switch chosen := len(o.heapNames)+len(o.heapCgroups) > 0; {
	case wanted && !chosen:
		return nil, errors.New("alloc and heap are too dear for the whole machine: choose processes with --heap-comm or --heap-cgroup")
	case chosen && !wanted:
		return nil, errors.New("--heap-comm and --heap-cgroup need the event alloc or heap")
	case !wanted:
		return nil, nil
	}
	if _, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers")); err != nil && len(o.heapCgroups) > 0 {
		return nil, fmt.Errorf("--heap-cgroup needs the cgroup v2 hierarchy: %w", err)
	}
	var mutex sync.Mutex
	var pids []int
	var listed time.Time
	return func() []int {
		mutex.Lock()
		defer mutex.Unlock()
		if time.Since(listed) < choiceLife {
			return pids
		}
		if pids, listed = nil, time.Now(); len(o.heapNames) > 0 {
			pids = proc.ProcessesNamed(o.heapNames)
		}
		for _, cgroup := range o.heapCgroups {
			pids = append(pids, proc.ProcessesIn(filepath.Join(cgroupRoot, strings.TrimPrefix(cgroup, cgroupRoot)))...)
		}
		pids = slices.DeleteFunc(pids, func(pid int) bool { return pid == os.Getpid() })
		return pids
	}, nil
}
