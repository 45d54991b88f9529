package labels

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// userSlice finds the user of a rootless container in its cgroup.
var userSlice = regexp.MustCompile(`/user-(\d+)\.slice/`)

// readPodman takes the name from the lists of containers/storage, which has a directory for each storage driver. The
// volatile list has the containers that were run with --rm, and lies under /run if the store is transient.
func (c *container) readPodman(root, cgroup string) (found bool) {
	stores := []string{"var/lib/containers/storage", "run/containers/storage"}
	if user := userSlice.FindStringSubmatch(cgroup); user != nil {
		stores = append(stores, path.Join(homeOf(root, user[1]), ".local/share/containers/storage"), path.Join("run/user", user[1], "containers"))
	}
	for _, store := range stores {
		for _, driver := range []string{"overlay", "vfs", "btrfs", "zfs"} {
			for _, list := range []string{"containers.json", "volatile-containers.json"} {
				if c.name = nameIn(filepath.Join(root, store, driver+"-containers", list), c.id); c.name != "" {
					return true
				}
			}
		}
	}
	return false
}

func nameIn(list, id string) string {
	var containers []struct {
		ID    string
		Names []string
	}
	readJSON(list, &containers)
	for _, listed := range containers {
		if listed.ID == id && len(listed.Names) > 0 {
			return listed.Names[0]
		}
	}
	return ""
}

// homeOf reads the node's passwd file, which in a container is not the one that os/user would.
func homeOf(root, uid string) string {
	const uidField, homeField = 2, 5
	text, _ := os.ReadFile(path.Join(root, "etc/passwd"))
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) > homeField && fields[uidField] == uid {
			return fields[homeField]
		}
	}
	return ""
}
