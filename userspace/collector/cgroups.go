package collector

import (
	"cmp"
	"encoding/binary"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxKnownCgroups = 4096
	// inSystemdHierarchy marks the id of a cgroup in systemd's v1 hierarchy. Any other is in the v2 hierarchy.
	inSystemdHierarchy = 1 << 63
)

// cgroupPaths holds the path of each cgroup id. The kernel never gives an id to a second cgroup.
type cgroupPaths map[uint64]string

// find returns the path of the cgroup that a process was sampled in, or "". The id is zero where the source of samples
// has none. The listing is the process's cgroup file, which was read later: by then the process may have moved or gone.
func (known cgroupPaths) find(id uint64, listing string) string {
	if id == 0 {
		if path := listedCgroup(listing, "name=systemd"); path != "" {
			return path
		}
		return listedCgroup(listing, "")
	}
	path := known[id]
	switch {
	case path != "":
		return path
	case id&inSystemdHierarchy != 0:
		if path = mountedCgroup("/sys/fs/cgroup/systemd", id); path == "" {
			path = listedCgroup(listing, "name=systemd")
		}
	default:
		if path = cmp.Or(mountedCgroup("/sys/fs/cgroup", id), mountedCgroup("/sys/fs/cgroup/unified", id)); path == "" {
			path = listedCgroup(listing, "")
		}
	}
	if len(known) >= maxKnownCgroups {
		clear(known)
	}
	known[id] = path
	return path
}

// listedCgroup returns the path in one hierarchy from a cgroup file, or "". The v2 hierarchy has no name.
func listedCgroup(listing, hierarchy string) string {
	for line := range strings.SplitSeq(listing, "\n") {
		_, rest, _ := strings.Cut(line, ":")
		// A v1 hierarchy shows every process that is exiting at its root, which therefore says nothing.
		if name, path, ok := strings.Cut(rest, ":"); ok && name == hierarchy && (name == "" || path != "/") {
			return strings.TrimSuffix(path, " (deleted)")
		}
	}
	return ""
}

// mountedCgroup asks a hierarchy for the path of an id, which needs no living process. It returns "" unless the whole
// hierarchy is mounted there, the cgroup still exists and we have CAP_DAC_READ_SEARCH.
func mountedCgroup(mount string, id uint64) string {
	const rootID, kernfsHandle = 1, 0xfe
	wanted := int64(unix.CGROUP2_SUPER_MAGIC)
	if id&inSystemdHierarchy != 0 {
		wanted, id = unix.CGROUP_SUPER_MAGIC, id&^inSystemdHierarchy
	}
	top, err := unix.Open(mount, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(top) }()
	var system unix.Statfs_t
	var status unix.Stat_t
	if unix.Fstatfs(top, &system) != nil || unix.Fstat(top, &status) != nil || status.Ino != rootID || system.Type != wanted {
		return ""
	}
	handle := unix.NewFileHandle(kernfsHandle, binary.NativeEndian.AppendUint64(nil, id))
	directory, err := unix.OpenByHandleAt(top, handle, unix.O_PATH|unix.O_CLOEXEC)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(directory) }()
	link, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(directory))
	if path, below := strings.CutPrefix(strings.TrimSuffix(link, " (deleted)"), mount); below {
		return "/" + strings.TrimPrefix(path, "/")
	}
	return ""
}
