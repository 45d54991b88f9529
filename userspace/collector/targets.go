package collector

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

func (c *Collector) addTarget(id int) error {
	status, err := proc.ReadStatus(id)
	if id <= 0 || proc.Gone(err) {
		return fmt.Errorf("no process has the PID %d", id)
	} else if err != nil {
		return err
	}
	c.kernel.AddTarget(status.PID)
	return nil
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
