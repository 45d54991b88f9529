package kernel

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
)

// Tally is the totals of one stack of one owner for one event.
type Tally = bpfTally

type bank [bpfTallyLimitTALLIES]Tally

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

// NextEpoch ends an epoch, waits for the walks that began in it, and appends its tallies. Their stacks and owners are
// then in the ring. From now on, walks announce each stack and owner anew and do not use files that were forgotten.
func (k *Kernel) NextEpoch(tallies []Tally) []Tally {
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
				tallies, bank[j] = append(tallies, bank[j]), Tally{}
			}
		}
	}
	return tallies
}

// Lost counts the samples that found no free slot, or no room in the ring even for their count.
func (k *Kernel) Lost() (lost int64) {
	for _, control := range k.slots.controls {
		lost += int64(atomic.LoadUint64(&control.Lost))
	}
	return lost
}

// Thinned counts the hits that got no stack of their own because the budget was spent.
func (k *Kernel) Thinned() (thinned int64) {
	for _, control := range k.slots.controls {
		thinned += int64(atomic.LoadUint64(&control.Thinned))
	}
	return thinned
}

// Walks counts the walks that have begun.
func (k *Kernel) Walks() (walks int64) {
	for _, control := range k.slots.controls {
		walks += int64(atomic.LoadUint32(&control.Claims))
	}
	return walks
}
