package haskell

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/userspace/stack"
)

// These are places in a model of a process. Its numbers are written out, so as not to repeat the code's constants.
const (
	modelText       = 0x400000
	modelSize       = 0x3000
	modelCapability = HeapStart + 0x400
	modelGeneration = HeapStart + 0x900
	modelThread     = HeapStart + 0xb00
	modelChunk      = HeapStart + 0x1000
	modelOlderChunk = HeapStart + 0x2000
	modelEnd        = HeapStart + 0xa00
)

// model has an info table for each closure type in its text, with one word of payload. Its heap is small.
type model struct {
	heap  []byte
	reads int
}

func infoOf(closure closureType) uint64 { return modelText + 32 + 32*uint64(closure) }

func (m *model) Executable(address uint64) bool { return address-modelText < modelSize }

func (m *model) Read(address uint64, into []byte) error {
	m.reads++
	switch offset := address - modelText; {
	case address-HeapStart < uint64(len(m.heap)) && address-HeapStart+uint64(len(into)) <= uint64(len(m.heap)):
		copy(into, m.heap[address-HeapStart:])
	case offset < modelSize && len(into) == word:
		binary.LittleEndian.PutUint64(into, map[uint64]uint64{16: 1, 24: offset / 32}[offset%32])
	default:
		return errors.New("not mapped")
	}
	return nil
}

func (m *model) put(address uint64, words ...uint64) {
	for i, value := range words {
		binary.LittleEndian.PutUint64(m.heap[address-HeapStart+uint64(i)*word:], value)
	}
}

var modelFrames = []string{"RET_SMALL", "UPDATE_FRAME", "RET_FUN", "RET_SMALL", "UNDERFLOW_FRAME", "CATCH_FRAME", "STOP_FRAME"}

// newModel has one running thread of version 9.4, with two chunks.
func newModel() *model {
	m := &model{heap: make([]byte, modelSize)}
	m.put(HeapStart+4*64+32, modelGeneration)
	m.put(modelGeneration+104, modelThread, 0, modelGeneration)
	m.put(modelCapability+24+872, modelThread)
	m.put(modelEnd, infoOf(7))
	m.put(modelThread, infoOf(52), modelEnd, modelEnd, modelChunk, 1, modelEnd, 17, 0, 0, modelCapability)
	m.put(modelChunk, infoOf(53), 16, modelChunk+24+3*word, 0, 0, 0,
		infoOf(30), 0, infoOf(33), modelEnd, infoOf(32), 2, modelEnd, 0, 0, infoOf(30), 0, infoOf(35), modelOlderChunk)
	m.put(modelOlderChunk, infoOf(53), 4, modelOlderChunk+24, infoOf(34), modelEnd, infoOf(36), 0)
	return m
}

func (m *model) walk(sp uint64) ([]stack.Frame, error) {
	var registers stack.Registers
	registers.Set(stack.R13, modelCapability+24)
	registers.Set(stack.R15, modelChunk+192)
	registers.Set(stack.RBP, sp)
	walker := NewWalker(m, 0)
	top, err := walker.findTop(&entryFrame{bottom: HeapStart - spillSpace}, &registers, true)
	if err != nil {
		return nil, err
	}
	if top.isProfiling() {
		_, _ = walker.appendCostCentres(nil, top)
	}
	return walker.appendFrames(nil, top, 1<<20)
}

func closuresOf(frames []stack.Frame) (closures []string) {
	for _, frame := range frames {
		closures = append(closures, frame.Haskell.Closure)
	}
	return closures
}

func TestWalkPassesOverWordsBelowTheTopFrame(t *testing.T) {
	m := newModel()
	// The second looks like a frame, but no chain follows from it.
	m.put(modelChunk+24, HeapStart, infoOf(36), 5)
	for sp := uint64(modelChunk + 24); sp <= modelChunk+24+3*word; sp += word {
		if frames, err := m.walk(sp); err != nil || !slices.Equal(closuresOf(frames), modelFrames) {
			t.Errorf("from %#x: %v, %v", sp, closuresOf(frames), err)
		}
	}
}

func TestCycleOfChunksEnds(t *testing.T) {
	m := newModel()
	m.put(modelOlderChunk+24+2*word, infoOf(35), modelOlderChunk)
	if frames, err := m.walk(modelChunk + 24); reasonOf(err) != stack.BadHaskellStack || err == nil || len(frames) > len(modelFrames) {
		t.Errorf("%v, %v", closuresOf(frames), err)
	}
}

func TestThreadsOfEachVersion(t *testing.T) {
	const label, mvar, waiter = HeapStart + 0xc00, HeapStart + 0xd00, HeapStart + 0xd80
	for version, fields := range map[string][]uint64{
		"8.10.7": {14<<16 | 1, mvar, 0xdead<<32 | 17, 0, 0, modelCapability},
		"9.4.8":  {14<<16 | 1, mvar, 17, 0, 0, modelCapability},
		"9.6.7":  {14<<16 | 1, mvar, 17, 0, 0, modelCapability, 0, label},
		"9.10.2": {1, 14, mvar, 17, 0, 0, modelCapability, 0, label},
	} {
		m, runtime := newModel(), Build{Version: version}
		m.put(modelThread+32, fields...)
		m.put(label, infoOf(42), 2, 'o'|'k'<<8)
		m.put(mvar, infoOf(39), waiter, waiter, modelEnd)
		snapshot, err := runtime.Snapshot(m, 0, false)
		threads := snapshot.Threads
		if err != nil || len(threads) != 1 {
			t.Fatalf("%s: %v, %v", version, threads, err)
		}
		if got := threads[0]; got.ID != 17 || got.Wait != ReadMVar || got.Object != mvar || !got.Current || (got.Label == "ok") != runtime.atLeast(9, 6) {
			t.Errorf("%s: %+v", version, got)
		}
	}
}

// requireSanity holds for any heap at all.
func requireSanity(t *testing.T, m *model) {
	t.Helper()
	frames, err := m.walk(modelChunk + 24)
	for _, frame := range frames {
		if !m.Executable(frame.PC) || frame.CFA <= frame.SP {
			t.Fatalf("made-up frame %+v", frame)
		}
	}
	if err == nil && frames[len(frames)-1].Haskell.Closure != "STOP_FRAME" {
		t.Fatalf("%v is called complete", closuresOf(frames))
	}
	for _, runtime := range []Build{{Version: "9.2.8", labelTable: modelEnd + word}, {Version: "9.10.2", Way: "p"}} {
		for _, collecting := range []bool{false, true} {
			snapshot, _ := runtime.Snapshot(m, 0, collecting)
			for _, thread := range snapshot.Threads {
				thread.Backtrace(NewWalker(snapshot, 0), nil, 1<<20)
			}
			roots := Roots{Data: []Range{{HeapStart, HeapStart + modelSize}}, Building: []uint64{modelChunk}}
			_ = runtime.FindStuck(m, HeapStart+modelSize, roots, snapshot.Threads)
		}
	}
	for _, runtime := range []Build{{Version: "9.2.8", Way: "thr", labelTable: modelEnd + word}, {Version: "9.10.2", Way: "p"}} {
		lookAtAll(&runtime, m)
	}
	if m.reads > 1<<22 {
		t.Fatalf("%d reads of a heap of %d bytes", m.reads, len(m.heap))
	}
}

func TestDamagedHeaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var used []uint64
	for at, m := 0, newModel(); at < modelSize; at += word {
		if binary.LittleEndian.Uint64(m.heap[at:]) != 0 {
			used = append(used, HeapStart+uint64(at))
		}
	}
	for range 2000 {
		m := newModel()
		for range 1 + random.IntN(4) {
			values := []uint64{random.Uint64(), random.Uint64N(64), infoOf(closureType(random.IntN(70))), used[random.IntN(len(used))]}
			m.put(used[random.IntN(len(used))]+word*random.Uint64N(2), values[random.IntN(len(values))])
		}
		requireSanity(t, m)
	}
}

// FuzzHeap reads its input as changes to the model: two bytes of place, one of kind and two of value.
func FuzzHeap(f *testing.F) {
	f.Add([]byte{0x09, 0x02, 2, 35, 0})
	f.Add([]byte{0x62, 0x01, 1, 0x60, 0x01})
	f.Fuzz(func(t *testing.T, changes []byte) {
		m := newModel()
		for ; len(changes) >= 5; changes = changes[5:] {
			place, value := uint64(binary.LittleEndian.Uint16(changes)), uint64(binary.LittleEndian.Uint16(changes[3:]))
			values := [...]uint64{value, HeapStart + value*word%modelSize, infoOf(closureType(value % 70)), -value, HeapStart + value}
			m.put(HeapStart+place*word%modelSize, values[int(changes[2])%len(values)])
		}
		requireSanity(t, m)
	})
}
