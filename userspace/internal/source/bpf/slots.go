package bpf

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/stackweave/stackweave/userspace/internal/source"
)

type bank [bpfTallyLimitTALLIES]source.Tally

// slots is our view of the memory in which walks run and count.
type slots struct {
	memory   []byte
	slotSize int
	controls []*bpfSlotControl
	epoch    uint32
}

func (s *slots) open(array *ebpf.Map) (err error) {
	if s.memory, err = mapIntoMemory(array); err != nil {
		return err
	}
	s.slotSize = int(array.ValueSize())
	for i := range array.MaxEntries() {
		control := (*bpfSlotControl)(unsafe.Pointer(&s.memory[int(i)*s.slotSize]))
		control.Index = i
		s.controls = append(s.controls, control)
	}
	return nil
}

// banks are the last field of a slot.
func (s *slots) banks(slot int) *[2]bank {
	return (*[2]bank)(unsafe.Pointer(&s.memory[(slot+1)*s.slotSize-int(unsafe.Sizeof([2]bank{}))]))
}

// NextEpoch ends an epoch, waits for the walks that began in it, and returns its tallies. Their stacks and owners are
// then in the ring. From now on, walks announce each stack and owner anew and do not use files that were forgotten.
func (k *Kernel) NextEpoch() (tallies []source.Tally) {
	s := &k.slots
	ended := s.epoch % 2
	s.epoch++
	for _, control := range s.controls {
		atomic.StoreUint32(&control.Epoch, s.epoch)
	}
	for i, control := range s.controls {
		for claims := atomic.LoadUint32(&control.Claims); atomic.LoadUint32(&control.Busy) != 0; {
			// The walk that holds the slot may not have counted its claim yet.
			if atomic.LoadUint32(&control.Claims)-claims > 1 {
				break
			}
			time.Sleep(20 * time.Microsecond)
		}
		bank := &s.banks(i)[ended]
		for j := range bank {
			if bank[j].Hits != 0 {
				tallies, bank[j] = append(tallies, bank[j]), source.Tally{}
			}
		}
	}
	return tallies
}

// seek has every process searched anew for the files of a runtime.
func (s *slots) seek(runtime int) {
	for _, control := range s.controls {
		atomic.OrUint32(&control.Sought, 1<<runtime)
		atomic.AddUint32(&control.SoughtFiles, 1)
	}
}

// Lost counts the samples that found no free slot, or no room in the ring even for their count. It reads no map.
func (k *Kernel) Lost() int64 { return k.slots.counts().Lost }

func (s *slots) counts() (counts source.Counts) {
	for _, control := range s.controls {
		counts.Walks += int64(atomic.LoadUint32(&control.Claims))
		counts.Lost += int64(atomic.LoadUint64(&control.Lost))
		counts.Thinned += int64(atomic.LoadUint64(&control.Thinned))
	}
	return counts
}
