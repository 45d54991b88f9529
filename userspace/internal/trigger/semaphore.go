package trigger

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"

	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// The kernel raises a static probe's semaphore in the first writable mapping of its page of the file. lld and mold
// let the data share that page with the segment before, which is writable until the loader has relocated it. So while
// a file is being loaded, the kernel raises a copy that nothing reads. We then raise the real one, when a probe on
// the file's first instruction tells us to. The kernel lowers the real one at the end, even if we are killed.

// lateSemaphore is a semaphore that the kernel may miss.
type lateSemaphore struct {
	// start is the offset of the file's first instruction to run, or zero. The semaphore lies at a distance from it.
	start    uint64
	distance int64
}

func (f *probedFile) lateSemaphore(address, offset uint64) lateSemaphore {
	page := uint64(os.Getpagesize())
	if !slices.ContainsFunc(f.elf.Progs, func(p *elf.Prog) bool {
		return p.Type == elf.PT_LOAD && p.Flags&elf.PF_W != 0 && p.Vaddr+p.Filesz <= address&^(page-1) &&
			p.Off/page <= offset/page && offset/page*page < p.Off+p.Filesz
	}) {
		return lateSemaphore{}
	}
	// A library has no entry point, or one that is not used. Its constructors follow DT_INIT.
	first := f.elf.Entry
	isProgram := f.elf.Type == elf.ET_EXEC || len(f.elf.DynamicValues(elf.DT_DEBUG)) > 0 ||
		slices.ContainsFunc(f.elf.DynamicValues(elf.DT_FLAGS_1), func(flags uint64) bool { return flags&uint64(elf.DF_1_PIE) != 0 })
	if initial := f.elf.DynamicValues(elf.DT_INIT); !isProgram && len(initial) > 0 {
		first = initial[0]
	} else if !isProgram {
		return lateSemaphore{}
	}
	start, _ := f.siteAt(first)
	return lateSemaphore{start.offset, int64(address - first)}
}

// raiser raises one semaphore of one file.
type raiser struct {
	lateSemaphore
	file *os.File
	// offset is the semaphore's place in the file. The kernel counts it up once for each of its sites.
	offset uint64
	sites  uint16
}

func raisersFor(sites []site) (raisers []*raiser) {
	for _, s := range sites {
		if i := slices.IndexFunc(raisers, func(r *raiser) bool { return r.file == s.file && r.offset == s.semaphore }); i >= 0 {
			raisers[i].sites++
		} else if s.late.start != 0 {
			raisers = append(raisers, &raiser{s.late, s.file, s.semaphore, 1})
		}
	}
	return raisers
}

// attach must follow the planting of the semaphore's own probe, and be closed before that.
func (r *raiser) attach(processes func() []int, plant func([]site, *ebpf.Program) (io.Closer, error)) (_ io.Closer, err error) {
	var attached sequence
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("watch for loads of the probe's file: %w", err), attached.Close())
		}
	}()
	ring, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.RingBuf, MaxEntries: uint32(4 * os.Getpagesize())})
	if err != nil {
		return nil, err
	}
	attached = append(attached, ring)
	reader, err := ringbuf.NewReader(ring)
	if err != nil {
		return nil, err
	}
	var reading sync.WaitGroup
	attached = slices.Insert(attached, 0, io.Closer(CloserFunc(func() error {
		defer reading.Wait()
		return reader.Close()
	})))
	program, err := loadWatcher(ring, r.distance)
	if err != nil {
		return nil, err
	}
	attached = append(attached, program)
	probe, err := plant([]site{{file: r.file, offset: r.start}}, program)
	if err != nil {
		return nil, err
	}
	attached = slices.Insert(attached, 0, probe)
	// A command is held at its exec, and so is served before it runs.
	r.raiseIn(processes())
	reading.Go(func() {
		for record, err := reader.Read(); err == nil; record, err = reader.Read() {
			if pid := int(binary.LittleEndian.Uint32(record.RawSample)); pid != 0 {
				r.raiseIn([]int{pid})
			} else {
				r.raiseIn(processes())
			}
		}
	})
	return attached, nil
}

func (r *raiser) raiseIn(pids []int) {
	for _, pid := range pids {
		if len(r.addressesIn(pid)) == 0 {
			continue
		}
		// The descriptor stays with the program that the process has now, so the addresses are found again after it.
		memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", pid), os.O_RDWR, 0)
		if err != nil {
			continue
		}
		for _, address := range r.addressesIn(pid) {
			var value [2]byte
			if _, err := memory.ReadAt(value[:], int64(address)); err == nil && value == [2]byte{} {
				_, _ = memory.WriteAt(binary.LittleEndian.AppendUint16(nil, r.sites), int64(address))
			}
		}
		_ = memory.Close()
	}
}

func (r *raiser) addressesIn(pid int) (addresses []uint64) {
	mappings, _ := proc.Maps(pid)
	for i := range mappings {
		if address, ok := r.addressIn(pid, mappings, &mappings[i]); ok {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// addressIn returns where the semaphore is, if a mapping holds the first instruction of a load of our file.
func (r *raiser) addressIn(pid int, mappings []proc.Mapping, code *proc.Mapping) (uint64, bool) {
	address := code.Start + r.start - code.Offset + uint64(r.distance)
	data := proc.Find(mappings, address)
	if !code.Executable || r.start-code.Offset >= code.End-code.Start || data == nil || !data.Writable ||
		data.Inode != code.Inode || address-data.Start+data.Offset != r.offset {
		return 0, false
	}
	mapped, err := proc.OpenMapping(pid, data, nil)
	if err != nil {
		return 0, false
	}
	defer func() { _ = mapped.Close() }()
	theirs, _ := mapped.Stat()
	ours, _ := r.file.Stat()
	return address, os.SameFile(theirs, ours)
}
