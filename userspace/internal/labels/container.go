package labels

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const (
	maxConfigBytes = 4 << 20
	// A container's files can appear after its first process, so one without a name is looked for again.
	retryAfter = 2 * time.Second
)

// bundles lists where containerd, by itself and in k3s, k0s and MicroK8s, and CRI-O keep a container's OCI configuration.
// It is there before the container's first process, unlike the kubelet's link to the log. The star is containerd's
// namespace: k8s.io for Kubernetes, and any that the user likes for nerdctl.
var bundles = []string{
	"run/containerd/io.containerd.runtime.v2.task/*/ID/config.json",
	"run/k3s/containerd/io.containerd.runtime.v2.task/*/ID/config.json",
	"run/k0s/containerd/io.containerd.runtime.v2.task/*/ID/config.json",
	"var/snap/microk8s/common/run/containerd/io.containerd.runtime.v2.task/*/ID/config.json",
	"run/containers/storage/overlay-containers/ID/userdata/config.json",
}

// container is what the node's files tell of a container. Any field may be empty.
type container struct {
	id, name, image        string
	podUID, pod, namespace string
	dockerName             string
	docker                 bool
	looked                 time.Time
}

// container returns the container that holds a cgroup. The caller holds the mutex.
func (l *Labeller) container(cgroup string) container {
	id, podUID := idsOf(cgroup)
	if id == "" && podUID == "" {
		return container{}
	}
	c, known := l.containers[id+podUID]
	if known && (c.name != "" || time.Since(c.looked) < retryAfter) {
		return c
	}
	c = container{id: id, podUID: podUID, docker: strings.Contains(cgroup, "docker"), looked: time.Now()}
	roots := []string{l.options.Root, path.Join(l.options.Root, nodeRoot)}
	for _, root := range roots {
		if id == "" || c.readBundle(root) || c.readDocker(root) || podUID == "" && c.readPodman(&l.podman, root, cgroup) {
			break
		}
	}
	for _, root := range roots {
		if podUID != "" && c.name == "" {
			c.readLogNames(root)
		}
	}
	c.name = cmp.Or(c.name, c.dockerName)
	remember(l.containers, id+podUID, c)
	return c
}

func readJSON(name string, value any) bool {
	file, err := proc.OpenRegular(name)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return json.NewDecoder(io.LimitReader(file, maxConfigBytes)).Decode(value) == nil
}

func (c *container) readBundle(root string) (found bool) {
	for _, bundle := range bundles {
		names, _ := filepath.Glob(path.Join(root, strings.Replace(bundle, "ID", c.id, 1))) // the pattern is sound
		for _, name := range names {
			var config struct{ Annotations map[string]string }
			// Docker and Podman have bundles too, which name nothing.
			if readJSON(name, &config) {
				if c.readAnnotations(config.Annotations); c.name != "" || c.pod != "" {
					return true
				}
			}
		}
	}
	return false
}

// readAnnotations takes the names from containerd's or nerdctl's annotations, or from the kubelet's labels, which other
// container runtimes keep.
func (c *container) readAnnotations(annotations map[string]string) {
	c.namespace = cmp.Or(annotations["io.kubernetes.cri.sandbox-namespace"], annotations["io.kubernetes.pod.namespace"])
	c.pod = cmp.Or(annotations["io.kubernetes.cri.sandbox-name"], annotations["io.kubernetes.pod.name"])
	c.name = cmp.Or(annotations["io.kubernetes.cri.container-name"], annotations["io.kubernetes.container.name"], annotations["nerdctl/name"])
	c.image = cmp.Or(annotations["io.kubernetes.cri.image-name"], annotations["io.kubernetes.cri-o.ImageName"])
}

func (c *container) readDocker(root string) (found bool) {
	var config struct {
		Name   string
		Config struct{ Labels map[string]string }
	}
	if !readJSON(path.Join(root, "var/lib/docker/containers", c.id, "config.v2.json"), &config) {
		return false
	}
	c.docker, c.dockerName = true, strings.TrimPrefix(config.Name, "/")
	if c.podUID != "" { // elsewhere the labels are the image's own
		c.readAnnotations(config.Config.Labels)
	}
	return true
}

// readLogNames reads the names that the kubelet gives to logs, whatever the runtime:
// containers/POD_NAMESPACE_CONTAINER-ID.log, where a long name cuts the id short, and pods/NAMESPACE_POD_UID.
func (c *container) readLogNames(root string) {
	const shortestID = 6
	for _, name := range namesIn(root, "var/log/containers") {
		dash := strings.LastIndexByte(name, '-')
		id := strings.TrimSuffix(name[dash+1:], ".log")
		if dash < 0 || len(id) < shortestID || !strings.HasPrefix(c.id, id) {
			continue
		}
		if parts := strings.Split(name[:dash], "_"); len(parts) == 3 {
			c.pod, c.namespace, c.name = parts[0], parts[1], parts[2]
			return
		}
	}
	for _, name := range namesIn(root, "var/log/pods") {
		if parts := strings.Split(name, "_"); len(parts) == 3 && parts[2] == c.podUID {
			c.namespace, c.pod = parts[0], parts[1]
		}
	}
}

func namesIn(root, directory string) (names []string) {
	entries, _ := os.ReadDir(path.Join(root, directory)) // most nodes have no such directory
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (c *container) describe(s set, node string) {
	if c.docker {
		s.put(metaDockerID, c.id)
		s.put(metaDockerName, c.dockerName)
	}
	if c.podUID == "" && c.pod == "" {
		return
	}
	s.put(metaNamespace, c.namespace)
	s.put(metaPodName, c.pod)
	s.put(metaPodUID, c.podUID)
	s.put(metaPodNode, node)
	s.put(metaNodeName, node)
	s.put(metaPodContainer, c.name)
	s.put(metaPodContainerID, c.id)
	s.put(metaPodImage, c.image)
}
