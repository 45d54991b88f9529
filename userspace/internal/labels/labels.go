// Package labels says what a process belongs to, and applies Prometheus relabelling rules as parca-agent does.
package labels

import (
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
)

const (
	metaPrefix = "__meta_"
	// A label that starts with reservedPrefix, as the meta labels and __tmp_ ones do, is only for the rules to see.
	reservedPrefix = "__"
	maxValueBytes  = 2048
	// A cache that reaches maxCached entries starts again.
	maxCached = 4096
	// nodeRoot is where an agent in a container finds the node's files, if it shares the node's processes.
	nodeRoot = "proc/1/root"
)

// Options configures a Labeller.
type Options struct {
	Node string
	// Revision is the agent's version.
	Revision string
	// Extra holds labels that every process starts with.
	Extra map[string]string
	Rules []*Rule
	// Root is the directory that stands for the agent's own root.
	Root string
}

// Labeller gives processes their labels. It is safe for concurrent use.
type Labeller struct {
	options Options
	// node holds the meta labels that are the same for all processes.
	node map[string]string
	// readsExecutable is set if a rule can use a label that takes reading the executable.
	readsExecutable bool
	// cgroupRoot is the node's path of the cgroup that the agent knows as "/", or empty.
	cgroupRoot string

	mutex      sync.Mutex
	containers map[string]container
	podman     podman
	// sets lets processes with equal labels share one map.
	sets map[string]map[string]string
}

// New returns a labeller.
func New(options Options) (*Labeller, error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return nil, fmt.Errorf("read the kernel's release: %w", err)
	}
	l := &Labeller{
		options: options, cgroupRoot: cgroupRoot(options.Root), containers: map[string]container{}, sets: map[string]map[string]string{},
		podman: podman{nameIn: nameIn, users: map[string]*podmanUser{}},
		node: map[string]string{
			metaKernelRelease: unix.ByteSliceToString(system.Release[:]),
			metaKernelMachine: unix.ByteSliceToString(system.Machine[:]),
			metaRevision:      options.Revision,
		},
	}
	for _, rule := range options.Rules {
		l.readsExecutable = l.readsExecutable || rule.readsAny(executableLabels)
	}
	return l, nil
}

// Label returns a process's labels, which are shared and must not be changed, or false if a rule drops the process.
func (l *Labeller) Label(process collector.Process) (labels map[string]string, keep bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	set := l.describe(process)
	for _, rule := range l.options.Rules {
		if !rule.apply(set) {
			return nil, false
		}
	}
	labels = map[string]string{}
	for name, value := range set {
		if !strings.HasPrefix(name, reservedPrefix) {
			labels[name] = strings.ToValidUTF8(value[:min(len(value), maxValueBytes)], "\uFFFD")
		}
	}
	key := aggregate.LabelsKey(labels)
	if shared, known := l.sets[key]; known {
		return shared, true
	}
	remember(l.sets, key, labels)
	return labels, true
}

func remember[V any](cache map[string]V, key string, value V) {
	if len(cache) >= maxCached {
		clear(cache)
	}
	cache[key] = value
}

// set holds labels. As in Prometheus, an empty value is no label.
type set map[string]string

func (s set) put(name, value string) {
	if value == "" {
		delete(s, name)
	} else {
		s[name] = value
	}
}

func (l *Labeller) describe(process collector.Process) set {
	if l.cgroupRoot != "" && process.Cgroup != "" {
		process.Cgroup = path.Join(l.cgroupRoot, process.Cgroup)
	}
	s := set{}
	s.put("node", l.options.Node)
	for name, value := range l.options.Extra {
		s.put(name, value)
	}
	c := l.container(process.Cgroup)
	s.put("comm", process.Name)
	s.put("executable", process.Executable)
	s.put("cgroup", process.Cgroup)
	s.put("systemd_unit", unitOf(process.Cgroup))
	s.put("container_id", c.id)
	s.put("namespace", c.namespace)
	s.put("pod", c.pod)
	s.put("container", c.name)
	if len(l.options.Rules) == 0 {
		return s
	}
	maps.Copy(s, l.node)
	s.put(metaPID, strconv.Itoa(process.PID))
	s.put(metaPPID, strconv.Itoa(process.ParentPID))
	s.put(metaCmdline, strings.Join(process.Arguments, " "))
	s.put(metaCgroup, process.Cgroup)
	if process.Executable != "" {
		s.put(metaExecutableName, path.Base(process.Executable))
	}
	c.describe(s, l.options.Node)
	if l.readsExecutable && process.Image != nil {
		describeExecutable(s, process.Image)
	}
	return s
}
