// Package bpf is the source of samples that the kernel walks and counts. It loads the programs, and is
// the only package that knows the layout of their maps and records.
package bpf

//go:generate go tool bpf2go -cc clang-16 -strip llvm-strip-16 -target amd64 -no-global-types -type frame_limit -type link_limit -type frame_kind -type chain_record -type link -type code_part -type label_text -type runtime_file_head -type outcome -type special_stack -type file_flag -type record_kind -type tally_limit -type owner_record -type tally_record -type file_record -type registers_record -type stack_record -type memory_record -type mapping -type file_key -type file_state -type slot_control -type tally -type record_header -type event_setting -type meter -type moment -type hit_record -type sleep -type sleep_flag -type wake_record -type waker -type waker_kind -type split_record -type return_record -type special_register bpf ../../../../bpf/stackweave.c -- -mcpu=v3 -Wall -Werror -I/usr/include/x86_64-linux-gnu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const cpusPerRuleCache = 8

// Kernel is the loaded programs and their maps. It is a source.Source and a source.Walker.
type Kernel struct {
	collection *ebpf.Collection
	forks      link.Link
	slots      slots
	targets    []byte
	slabs      slabs
	fixedBytes func() int64
	*reader
	reloader reloader
	// learned has the frames whose rules were taught, oldest first. Only the finisher teaches.
	learned []source.Frame
	// described is set once a file has had a runtime.
	described atomic.Bool
}

// Load verifies the programs and makes their maps. It attaches no trigger.
func Load(config Config) (_ *Kernel, err error) {
	types := kernelTypes()
	loaded := setOf(config.Runtimes, func(r *runtimes.Runtime) bool { return !r.Optional || !config.Native && (!r.OnDemand || config.Brief) })
	spec, err := specFor(config, loaded, loaded != setOf(config.Runtimes, func(*runtimes.Runtime) bool { return true }))
	if err != nil {
		return nil, err
	}
	k := &Kernel{reloader: reloader{config: config, wanted: loaded, loaded: loaded}}
	k.fixedBytes = sync.OnceValue(func() int64 { return k.measureMaps(false) })
	if k.collection, err = ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Cache: types}); err != nil {
		if config.wantsLines(err) {
			return Load(config)
		}
		return nil, fmt.Errorf("load BPF programs: %w", cmp.Or(refusal(), err))
	}
	defer func() {
		if err != nil {
			_ = k.Close()
		}
	}()
	k.slabs.directory, k.slabs.template = k.Map("slabs"), spec.Maps["slabs"].InnerMap
	if err := k.slots.open(k.Map("slots")); err != nil {
		return nil, err
	}
	if k.reader, err = newReader(k.Map("ring"), config.Runtimes); err != nil {
		return nil, err
	}
	return k, k.startFilter(config.Filter)
}

// refusal returns why even a plain map cannot be made, or nil. For other maps, of which any may come first, the library
// reports a missing feature in place of the kernel's error.
func refusal() error {
	plain, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err == nil {
		_ = plain.Close()
	}
	return err
}

// kernelTypes begins to read the kernel's BTF, which takes as long as reading our own object does.
func kernelTypes() *btf.Cache {
	types := btf.NewCache()
	go func() { _, _ = types.Kernel() }() // The load meets a failure again.
	return types
}

func specFor(config Config, loaded runtimeSet, mayBeReplaced bool) (*ebpf.CollectionSpec, error) {
	isWanted := func(program string) bool {
		return slices.Contains(config.Programs, program) || program == forkProgram && config.Filter.ByPID
	}
	spec, err := readObject(isWanted, config.withLines)
	if err != nil {
		return nil, err
	}
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	ringBytes := uint32(1) << bits.Len(uint(max(config.RingBytes, os.Getpagesize())-1))
	seen := min(ringBytes/64, 1<<18)
	constants := map[string]any{"slots_per_cpu": uint32(config.SlotsPerCPU), "ring_bytes": ringBytes, "seen_mask": seen - 1}
	sizes := map[string]uint32{
		"slots": uint32(cpus * config.SlotsPerCPU), "ring": ringBytes, "seen": seen,
		"rule_caches": uint32(cpus+cpusPerRuleCache-1) / cpusPerRuleCache,
	}
	if err := config.Filter.configure(constants, sizes); err != nil {
		return nil, err
	}
	constants["loaded_runtimes"], constants["may_be_replaced"] = uint32(loaded), mayBeReplaced
	var absent []string
	for number, runtime := range all.List {
		if runtime.Optional && loaded&(1<<number) == 0 {
			absent = append(absent, runtime.Name+"_")
		}
	}
	for _, runtime := range config.Runtimes {
		if runtime != nil && runtime.Constants != nil {
			maps.Copy(constants, runtime.Constants(config.Options))
		}
	}
	config.configure(constants, sizes)
	for name, value := range constants {
		if err := spec.Variables[name].Set(value); err != nil {
			return nil, fmt.Errorf("set %s: %w", name, err)
		}
	}
	for name, entries := range sizes {
		spec.Maps[name].MaxEntries = entries
	}
	maps.DeleteFunc(spec.Programs, func(name string, _ *ebpf.ProgramSpec) bool { return !isWanted(name) })
	for _, program := range spec.Programs {
		program.Instructions = withoutRuntimes(program.Instructions, absent)
	}
	maps.DeleteFunc(spec.Maps, func(name string, _ *ebpf.MapSpec) bool {
		program, isNext := strings.CutSuffix(name, nextSuffix)
		return isNext && spec.Programs[program] == nil || strings.HasPrefix(name, heapPrefix) && spec.Programs[AllocatorProgram] == nil
	})
	return spec, nil
}

// Program returns one of the programs that were asked for.
func (k *Kernel) Program(name string) *ebpf.Program { return k.collection.Programs[name] }

// Map returns a map by its name in the C source.
func (k *Kernel) Map(name string) *ebpf.Map { return k.collection.Maps[name] }

// Counts implements source.Source.
func (k *Kernel) Counts() source.Counts {
	counts := k.slots.counts()
	counts.Lost += k.missed()
	counts.MapBytes = k.fixedBytes() + k.measureMaps(true) + k.slabs.reservedBytes()
	return counts
}

// measureMaps measures either the maps that grow with the programs, or the others, whose size is all but fixed.
func (k *Kernel) measureMaps(growing bool) (total int64) {
	for name, m := range k.collection.Maps {
		if grows := (name == "sleeps" || name == "heap_blocks") && m.MaxEntries() > 1; grows != growing {
			continue
		}
		if info, err := m.Info(); err == nil {
			bytes, _ := info.Memlock()
			total += int64(bytes)
		}
	}
	return total
}

// Close unloads everything.
func (k *Kernel) Close() (err error) {
	if k.reloader.close(); k.reader != nil {
		k.Interrupt()
	}
	if k.forks != nil {
		err = k.forks.Close()
	}
	for _, memory := range [][]byte{k.slots.memory, k.targets} {
		if memory != nil {
			err = errors.Join(err, unix.Munmap(memory))
		}
	}
	k.slabs.close()
	k.collection.Close()
	return err
}

func mapIntoMemory(array *ebpf.Map) ([]byte, error) {
	size := int(array.MaxEntries()) * int(array.ValueSize())
	memory, err := unix.Mmap(array.FD(), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s into memory: %w", array, err)
	}
	return memory, nil
}
