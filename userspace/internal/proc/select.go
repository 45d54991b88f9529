package proc

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxNameBytes is how much of a process's name the kernel keeps.
const maxNameBytes = 15

// IsNamed reports whether a process's name is what the kernel keeps of a wanted name.
func IsNamed(name, wanted string) bool { return name == wanted[:min(len(wanted), maxNameBytes)] }

// IsAlive reports whether a process exists, if only as a zombie.
func IsAlive(pid int) bool { return pid > 0 && unix.Kill(pid, 0) != unix.ESRCH }

// ProcessesIn lists the processes in the directory of a cgroup, and below it.
func ProcessesIn(cgroup string) (pids []int) {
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

// ProcessesNamed lists the processes that have one of some names.
func ProcessesNamed(names []string) []int {
	pids, _ := Processes()
	return slices.DeleteFunc(pids, func(pid int) bool {
		name, _ := Name(pid)
		return !slices.ContainsFunc(names, func(wanted string) bool { return IsNamed(name, wanted) })
	})
}
