package collector

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// processesOf returns the process of each process or thread.
func processesOf(ids []int) (pids []int, _ error) {
	for _, id := range ids {
		status, err := proc.ReadStatus(id)
		if id <= 0 || proc.Gone(err) {
			return nil, fmt.Errorf("no process has the PID %d", id)
		} else if err != nil {
			return nil, err
		}
		if !slices.Contains(pids, status.PID) {
			pids = append(pids, status.PID)
		}
	}
	return pids, nil
}

// openCgroup takes a directory, or a path as /proc/PID/cgroup and systemd show it.
func openCgroup(path string) (*os.File, error) {
	cause := errors.New("no such cgroup")
	for _, mount := range []string{"", "/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		directory, err := os.OpenFile(filepath.Join(mount, path), os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			continue
		}
		var system unix.Statfs_t
		if unix.Fstatfs(int(directory.Fd()), &system) == nil && system.Type == unix.CGROUP2_SUPER_MAGIC {
			return directory, nil
		}
		_ = directory.Close()
		cause = errors.New("not in the cgroup v2 hierarchy")
	}
	return nil, fmt.Errorf("open cgroup %s: %w", path, cause)
}

// recorded returns the function that lists the processes to plant user probes in, or nil for all.
func (c *Collector) recorded() func() []int {
	switch o := &c.options; {
	case len(o.PIDs) > 0 || o.Command != nil:
		return c.kernel.Targets
	case o.Cgroup != "":
		return func() []int { return proc.ProcessesIn(c.cgroup.Name()) }
	case len(o.Names) > 0:
		return func() []int { return proc.ProcessesNamed(o.Names) }
	}
	return nil
}
