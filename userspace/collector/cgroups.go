package collector

import (
	"cmp"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxKnownCgroups = 4096
	// inSystemdHierarchy marks the id of a cgroup in systemd's v1 hierarchy. Any other is in the v2 hierarchy.
	inSystemdHierarchy = 1 << 63
	rootCgroupID       = 1
	// Searches may look at searchBurst cgroups in a row, and then at one for each searchPace.
	searchBurst = 20_000
	searchPace  = 2 * time.Millisecond
)

// cgroupPaths holds the path of each cgroup id, which is the inode number of its directory and is never used again.
// The zero value is ready to use.
type cgroupPaths struct {
	known map[uint64]string
	// paidUntil is when the searches so far will have been paid for.
	paidUntil time.Time
}

// find returns the path of the cgroup that a process was sampled in, or "". The id is zero where the source of samples
// has none. The listing is the process's cgroup file, which was read later: by then the process may have moved or gone.
func (c *cgroupPaths) find(id uint64, listing string) string {
	if id == 0 {
		return cmp.Or(listedCgroup(listing, "name=systemd"), listedCgroup(listing, ""))
	}
	if found := c.known[id]; found != "" {
		return found
	}
	inode, hierarchy := id&^inSystemdHierarchy, ""
	if inode != id {
		hierarchy = "name=systemd"
	}
	found := listedCgroup(listing, hierarchy)
	var status unix.Stat_t
	if mount := cgroupMount(hierarchy); mount != "" && (found == "" || unix.Stat(mount+found, &status) != nil || status.Ino != inode) {
		found = c.search(mount, "/", inode)
	}
	if c.known == nil || len(c.known) >= maxKnownCgroups {
		c.known = map[uint64]string{}
	}
	c.known[id] = found
	return found
}

// search looks for a cgroup at and below a path. open_by_handle_at would be quicker, but sandboxes rightly forbid it.
func (c *cgroupPaths) search(mount, at string, inode uint64) string {
	now := time.Now()
	if c.paidUntil.Before(now) {
		c.paidUntil = now
	}
	var status unix.Stat_t
	if c.paidUntil.Sub(now) > searchBurst*searchPace || unix.Stat(mount+at, &status) != nil {
		return ""
	}
	if c.paidUntil = c.paidUntil.Add(searchPace); status.Ino == inode {
		return at
	}
	// A cgroup is younger than its parent, and one with two links has no children.
	if status.Ino > inode || status.Nlink == 2 {
		return ""
	}
	entries, _ := os.ReadDir(mount + at) // cgroups come and go
	for _, entry := range entries {
		if entry.IsDir() {
			if found := c.search(mount, path.Join(at, entry.Name()), inode); found != "" {
				return found
			}
		}
	}
	return ""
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

// cgroupMount returns where the whole of a hierarchy is mounted, or "". A container most often has only its own part.
func cgroupMount(hierarchy string) string {
	mounts, wanted := []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}, int64(unix.CGROUP2_SUPER_MAGIC)
	if hierarchy != "" {
		mounts, wanted = []string{"/sys/fs/cgroup/systemd"}, unix.CGROUP_SUPER_MAGIC
	}
	for _, mount := range mounts {
		var system unix.Statfs_t
		var status unix.Stat_t
		if unix.Statfs(mount, &system) == nil && system.Type == wanted && unix.Stat(mount, &status) == nil && status.Ino == rootCgroupID {
			return mount
		}
	}
	return ""
}
