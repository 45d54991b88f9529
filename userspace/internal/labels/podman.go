package labels

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// userSlice finds the user of a rootless container in its cgroup.
var userSlice = regexp.MustCompile(`/user-(\d+)\.slice/`)

// userWaitPeriod is the time within which one user's files may keep us waiting for proc.ReadPatience in all.
const userWaitPeriod = time.Minute

// podman finds the names of Podman's containers.
type podman struct {
	// nameIn is the function of that name, except in tests.
	nameIn func(list, id string) string
	// users is by home directory, so the passwd file bounds it. Those who are not in that file share one entry.
	users map[string]*podmanUser
}

// podmanUser limits the harm of a user's stores, which the user can put on a file system that is slow or hangs.
type podmanUser struct {
	// reading stays set while a read that was given up still holds its thread.
	reading  atomic.Bool
	patience time.Duration
	renewed  time.Time
}

func (c *container) readPodman(p *podman, root, cgroup string) (found bool) {
	c.name = p.search(root, c.id, "var/lib/containers/storage", "run/containers/storage")
	if user := userSlice.FindStringSubmatch(cgroup); user != nil && c.name == "" {
		c.name = p.searchRootless(root, c.id, user[1])
	}
	return c.name != ""
}

// searchRootless searches a user's own stores, unless they have used up their time or a read of them still hangs.
func (p *podman) searchRootless(root, id, uid string) string {
	home, start := homeOf(root, uid), time.Now()
	user := p.users[home]
	if user == nil {
		user = new(podmanUser)
		p.users[home] = user
	}
	if start.Sub(user.renewed) >= userWaitPeriod {
		user.patience, user.renewed = proc.ReadPatience, start
	}
	if user.patience <= 0 || user.reading.Swap(true) {
		return ""
	}
	name, _ := proc.Patiently(new(atomic.Bool), user.patience, func() (string, error) {
		defer user.reading.Store(false)
		return p.search(root, id, path.Join(home, ".local/share/containers/storage"), path.Join("run/user", uid, "containers")), nil
	})
	user.patience -= time.Since(start)
	return name
}

// search takes the name from the lists of containers/storage, which has a directory for each storage driver. The
// volatile list has the containers that were run with --rm, and lies under /run if the store is transient.
func (p *podman) search(root, id string, stores ...string) string {
	for _, store := range stores {
		for _, driver := range []string{"overlay", "vfs", "btrfs", "zfs"} {
			for _, list := range []string{"containers.json", "volatile-containers.json"} {
				if name := p.nameIn(filepath.Join(root, store, driver+"-containers", list), id); name != "" {
					return name
				}
			}
		}
	}
	return ""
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
