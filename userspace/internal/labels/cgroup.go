package labels

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// cgroupRoot returns the node's path of the agent's cgroup namespace, if it has one of its own. The kernel then gives
// paths relative to it, and that of the node's first process tells how deep it lies.
func cgroupRoot(root string) string {
	const mount = "sys/fs/cgroup"
	first, _ := os.ReadFile(path.Join(root, "proc/1/cgroup"))
	_, relative, _ := strings.Cut("\n"+string(first), "\n0::")
	own, err := os.Stat(path.Join(root, mount))
	if depth := strings.Count(relative, "/.."); depth > 0 && err == nil {
		return findDirectory(path.Join(root, nodeRoot, mount), "/", depth, own)
	}
	return ""
}

// findDirectory returns the path from top of a directory that lies so many levels below the one at name, or "".
func findDirectory(top, name string, depth int, wanted fs.FileInfo) string {
	if depth == 0 {
		if info, err := os.Stat(path.Join(top, name)); err == nil && os.SameFile(info, wanted) {
			return name
		}
		return ""
	}
	entries, _ := os.ReadDir(path.Join(top, name)) // cgroups come and go
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if found := findDirectory(top, path.Join(name, entry.Name()), depth-1, wanted); found != "" {
			return found
		}
	}
	return ""
}

// unitOf returns the innermost systemd unit that can hold processes.
func unitOf(cgroup string) string {
	for _, part := range slices.Backward(strings.Split(cgroup, "/")) {
		switch path.Ext(part) {
		case ".service", ".scope", ".socket", ".mount", ".swap":
			// systemd escapes a name that the kernel could take for one of its own files.
			return strings.TrimPrefix(part, "_")
		}
	}
	return ""
}

// idsOf finds a container's id and its pod's uid, as the systemd and the cgroupfs drivers spell them:
//
//	/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podUID.slice/cri-containerd-ID.scope
//	/kubepods/burstable/podUID/ID
//
// The outermost container is the one that the node knows.
func idsOf(cgroup string) (container, pod string) {
	const idLength, uidLength, hashLength = 64, 36, 32
	for part := range strings.SplitSeq(cgroup, "/") {
		part = strings.TrimSuffix(strings.TrimSuffix(part, ".scope"), ".slice")
		// conmon watches a container from outside it.
		if id := part[strings.LastIndexAny(part, "-:")+1:]; len(id) == idLength && isHex(id) && !strings.Contains(part, "conmon") {
			return id, pod
		}
		if at := strings.LastIndex(part, "pod"); at >= 0 {
			// A static pod has a hash for a uid.
			uid := strings.ReplaceAll(part[at+len("pod"):], "_", "-")
			if (len(uid) == uidLength || len(uid) == hashLength) && isHex(strings.ReplaceAll(uid, "-", "")) {
				pod = uid
			}
		}
	}
	return "", pod
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }
