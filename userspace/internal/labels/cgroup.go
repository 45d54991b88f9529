package labels

import (
	"path"
	"slices"
	"strings"
)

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
