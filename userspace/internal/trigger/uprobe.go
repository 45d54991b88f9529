package trigger

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// firstPIDNamespace is the kernel's PROC_PID_INIT_INO.
const firstPIDNamespace = 0xEFFFFFFC

var errNoUserProbes = errors.New("this kernel has no uprobes (CONFIG_UPROBE_EVENTS)")

// HasUserProbes reports whether the kernel was built with uprobes.
func HasUserProbes() bool { return pmu("uprobe").exists() }

func (e *Event) attachUserProbe(program *ebpf.Program, target Target) (io.Closer, error) {
	if !HasUserProbes() {
		return nil, errNoUserProbes
	}
	// A probe with no process of its own traps in all of the machine's, so that is only for a recording of them all.
	var namespace unix.Stat_t
	everywhere := target.Processes == nil && unix.Stat("/proc/self/ns/pid", &namespace) == nil && namespace.Ino == firstPIDNamespace
	if target.Processes == nil {
		target.Processes = func() []int {
			all, _ := proc.Processes()
			return all
		}
	}
	files, sites, err := e.findSites(target.Processes(), target.Note)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		target.Prepare(descriptorPath(file))
	}
	plant := func(sites []site, program *ebpf.Program) (io.Closer, error) {
		if everywhere {
			return plantEverywhere(sites, program, target.Index)
		}
		return plantInProcesses(sites, program, target)
	}
	probe, err := plant(sites, program)
	if err != nil {
		_ = files.Close()
		return nil, err
	}
	// A semaphore must not be raised once its probe is gone, and a probe may be defined only later from its file.
	attached := sequence{probe, files}
	for _, r := range raisersFor(sites) {
		raising, err := r.attach(target.Processes, plant)
		if err != nil {
			return nil, errors.Join(err, attached.Close())
		}
		attached = slices.Insert(attached, 0, raising)
	}
	return e.untilWritten(files, attached, target.Note), nil
}

func plantEverywhere(sites []site, program *ebpf.Program, index uint8) (io.Closer, error) {
	var group Group
	for _, s := range sites {
		file, err := link.OpenExecutable(descriptorPath(s.file))
		var probe link.Link
		if err == nil {
			plant := file.Uprobe
			if s.onReturn {
				plant = file.Uretprobe
			}
			probe, err = plant("", program, &link.UprobeOptions{Address: s.offset, RefCtrOffset: s.semaphore, Cookie: s.cookie(index)})
		}
		if err != nil {
			_ = group.Close()
			return nil, fmt.Errorf("plant the probe: %w", err)
		}
		group = append(group, probe)
	}
	return group, nil
}
