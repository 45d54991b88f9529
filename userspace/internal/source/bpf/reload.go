package bpf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// nextSuffix ends the name of the map that holds an entry point's replacement. See bpf/core/entry.h.
const nextSuffix = "_next"

// runtimeSet has a bit for each runtime's number.
type runtimeSet uint32

func setOf(list runtimes.List, holds func(*runtimes.Runtime) bool) (set runtimeSet) {
	for number, runtime := range list {
		if runtime != nil && holds(runtime) {
			set |= 1 << number
		}
	}
	return set
}

// reloader loads the programs again as runtimes are met.
type reloader struct {
	config Config
	// loading lets one load run at a time. pending and unfinished count those that have been asked for.
	loading    sync.Mutex
	pending    sync.WaitGroup
	unfinished atomic.Int32

	mutex          sync.Mutex
	wanted, loaded runtimeSet
	failure        error
	closed         bool
}

// needRuntime does not wait. Until the load is done, the runtime's frames stay native.
func (k *Kernel) needRuntime(number int) {
	r := &k.reloader
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.wanted&(1<<number) != 0 || r.closed {
		return
	}
	r.wanted |= 1 << number
	r.unfinished.Add(1)
	r.pending.Go(func() {
		defer r.unfinished.Add(-1)
		r.loading.Lock()
		defer r.loading.Unlock()
		r.mutex.Lock()
		wanted, isDone := r.wanted, r.wanted == r.loaded || r.closed
		r.loaded = wanted
		r.mutex.Unlock()
		if isDone {
			return
		}
		if err := k.reload(r.config, wanted); err != nil {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			r.failure = fmt.Errorf("load the walk for %s: %w", r.config.Runtimes[number].Name, err)
		}
	})
}

// AwaitRuntimes waits for the runtimes that have been met so far. No file may be set meanwhile.
func (k *Kernel) AwaitRuntimes() {
	k.reloader.pending.Wait()
}

// IsReloading reports whether a runtime that has been met is still to be loaded.
func (k *Kernel) IsReloading() bool { return k.reloader.unfinished.Load() > 0 }

// RuntimeFailure returns why a runtime that was met could not be loaded, or nil.
func (k *Kernel) RuntimeFailure() error {
	k.reloader.mutex.Lock()
	defer k.reloader.mutex.Unlock()
	return k.reloader.failure
}

func (r *reloader) close() {
	r.mutex.Lock()
	r.closed = true
	r.mutex.Unlock()
	r.pending.Wait()
}

func (k *Kernel) reload(config Config, loaded runtimeSet) error {
	types := kernelTypes()
	spec, err := specFor(config, loaded, false)
	if err != nil {
		return err
	}
	maps.DeleteFunc(spec.Programs, func(name string, _ *ebpf.ProgramSpec) bool { return k.Map(name+nextSuffix) == nil })
	// Each load has constants of its own, and must not refer to the map that it is put in.
	shared := maps.Clone(k.collection.Maps)
	maps.DeleteFunc(shared, func(name string, _ *ebpf.Map) bool {
		return strings.HasPrefix(name, ".rodata") || strings.HasSuffix(name, nextSuffix)
	})
	next, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{MapReplacements: shared, Cache: types})
	if config.wantsLines(err) {
		return k.reload(config, loaded)
	} else if err != nil {
		return err
	}
	defer next.Close()
	for name, program := range next.Programs {
		if err := k.Map(name+nextSuffix).Put(uint32(0), program); err != nil {
			return err
		}
	}
	return nil
}

// withoutRuntimes drops the functions of runtimes that are not loaded, which it knows by how their names begin. Their
// calls are dead code, but the verifier would still spend time on the functions.
func withoutRuntimes(instructions asm.Instructions, prefixes []string) asm.Instructions {
	bodies, name := map[string]asm.Instructions{}, ""
	var names []string
	for i, instruction := range instructions {
		if symbol := instruction.Symbol(); symbol != "" {
			name, names = symbol, append(names, symbol)
			bodies[name] = instructions[i:i]
		}
		bodies[name] = bodies[name][:len(bodies[name])+1]
	}
	reached := map[string]bool{}
	var reach func(name string)
	reach = func(name string) {
		reached[name] = true
		for i, instruction := range bodies[name] {
			callee := instruction.Reference()
			switch isAbsent := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(callee, prefix) }); {
			case instruction.IsFunctionCall() && isAbsent:
				bodies[name][i] = asm.Mov.Imm(asm.R0, 0).WithMetadata(instruction.WithReference("").Metadata)
			case instruction.IsFunctionReference() && !reached[callee]:
				reach(callee)
			}
		}
	}
	reach(names[0])
	kept := make(asm.Instructions, 0, len(instructions))
	for _, name := range names {
		if reached[name] {
			kept = append(kept, bodies[name]...)
		}
	}
	return kept
}
