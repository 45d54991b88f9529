package bpf

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

const (
	forkProgram = "on_fork"
	maxNames    = 16
	nameBytes   = 16
	pidLimit    = 4 << 20
	// initialPIDNamespace is PROC_PID_INIT_INO.
	initialPIDNamespace = 0xeffffffc
)

// Filter says which processes of our PID namespace are sampled. All of its conditions must hold.
type Filter struct {
	// ByPID takes the processes given to AddTarget, and those that they start from then on.
	ByPID bool
	// Cgroup is a directory of the cgroup v2 file system.
	Cgroup *os.File
	Names  []string
	// Dropping allows Drop.
	Dropping bool
}

func (f Filter) configure(constants map[string]any, sizes map[string]uint32) error {
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &namespace); err != nil {
		return fmt.Errorf("find our PID namespace in /proc: %w", err)
	}
	if namespace.Ino != initialPIDNamespace {
		constants["pid_namespace"] = uint32(namespace.Ino)
	}
	if len(f.Names) > maxNames {
		return fmt.Errorf("%d process names are more than the %d of one recording", len(f.Names), maxNames)
	}
	var names [maxNames][nameBytes]byte
	for i, name := range f.Names {
		copy(names[i][:nameBytes-1], name)
	}
	if f.Cgroup != nil {
		var directory unix.Stat_t
		if err := unix.Fstat(int(f.Cgroup.Fd()), &directory); err != nil {
			return fmt.Errorf("filter by cgroup: %w", err)
		}
		constants["target_cgroup_id"] = directory.Ino
	}
	constants["names"], constants["name_count"] = names, uint32(len(f.Names))
	constants["filter_by_pid"], constants["filter_by_cgroup"], constants["filter_dropped"] = f.ByPID, f.Cgroup != nil, f.Dropping
	if f.ByPID {
		sizes["targets"] = pidLimit / 64
	}
	return nil
}

func (k *Kernel) startFilter(f Filter) (err error) {
	if f.Cgroup != nil {
		if err := k.Map("target_cgroup").Put(uint32(0), uint32(f.Cgroup.Fd())); err != nil {
			return fmt.Errorf("filter by cgroup: %w", err)
		}
	}
	if !f.ByPID {
		return nil
	}
	if k.targets, err = mapIntoMemory(k.Map("targets")); err != nil {
		return err
	}
	if k.forks, err = link.AttachTracing(link.TracingOptions{Program: k.Program(forkProgram)}); err != nil {
		return fmt.Errorf("follow forks: %w", err)
	}
	return nil
}

// AddTarget has a process sampled under Filter.ByPID.
func (k *Kernel) AddTarget(pid int) {
	atomic.OrUint64((*uint64)(unsafe.Pointer(&k.targets[pid/64*8])), 1<<(pid%64))
}

// Targets lists the processes under Filter.ByPID, including some that have exited.
func (k *Kernel) Targets() (pids []int) {
	for at := 0; at < len(k.targets); at += 8 {
		for word := binary.LittleEndian.Uint64(k.targets[at:]); word != 0; word &= word - 1 {
			pids = append(pids, at*8+bits.TrailingZeros64(word))
		}
	}
	return pids
}

// Drop stops the sampling of an Owner's Process. Now and then two processes share a place, and one is sampled again.
func (k *Kernel) Drop(process uint64) {
	dropped := k.Map("dropped")
	_ = dropped.Update(uint32(process%uint64(dropped.MaxEntries())), process, ebpf.UpdateAny)
}
