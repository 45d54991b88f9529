package collector

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// maxNameBytes is how much of a process's name the kernel keeps.
const maxNameBytes = 15

// recorded returns the function that lists the processes to plant user probes in, or nil for all.
func (c *Collector) recorded() func() []int {
	switch o := &c.options; {
	case len(o.PIDs) > 0 || o.Command != nil:
		return c.kernel.Targets
	case o.Cgroup != "":
		return func() []int { return processesIn(c.cgroupDirectory) }
	case len(o.Names) > 0:
		return func() []int { return processesNamed(o.Names) }
	}
	return nil
}

func processesIn(cgroup string) (pids []int) {
	_ = filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			members, _ := os.ReadFile(filepath.Join(path, "cgroup.procs"))
			for member := range strings.FieldsSeq(string(members)) {
				// A process outside our PID namespace is listed as zero.
				if pid, _ := strconv.Atoi(member); pid > 0 {
					pids = append(pids, pid)
				}
			}
		}
		return nil
	})
	return pids
}

func processesNamed(names []string) []int {
	pids, _ := proc.Processes()
	return slices.DeleteFunc(pids, func(pid int) bool {
		name, _ := proc.Name(pid)
		return !slices.ContainsFunc(names, func(wanted string) bool { return name == wanted[:min(len(wanted), maxNameBytes)] })
	})
}
