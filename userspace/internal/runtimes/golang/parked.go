package golang

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// watched is the goroutines of a running process. A key is the address of a g, which is reused but never freed.
type watched struct {
	scheduler *Scheduler
	// labels is zero in a program that cannot set any.
	labels  description
	process runtimes.Running
	bias    uint64

	// decoder is nil until the runtime has started. data is a copy of one g.
	*decoder
	data       []byte
	discovered uint64
}

func watchScheduler(file *runtimes.File) (runtimes.Scheduler, error) {
	p, err := openProgram(file)
	if p.table == nil {
		return nil, err
	}
	scheduler, err := p.findScheduler()
	if err != nil {
		return nil, err
	}
	labels, _ := p.findLabels()
	return func(process runtimes.Running, bias uint64) runtimes.GreenThreads {
		return &watched{scheduler: scheduler, labels: labels, process: process, bias: bias}
	}, nil
}

func (w *watched) Discover(found func(key uint64)) error {
	list, count, err := w.scheduler.list(w.process, w.bias)
	switch {
	case err != nil || count == w.discovered:
		return err
	case count < w.discovered:
		return errors.New("the runtime's list of them has shrunk")
	case w.decoder == nil:
		if w.decoder, err = w.scheduler.newDecoder(w.process, w.bias); err != nil {
			return err
		}
		w.data = make([]byte, max(w.size, uint64(w.labels.Labels)+wordSize))
	}
	r := runtimes.Reader{Memory: w.process}
	for ; w.discovered < min(count, runtimes.MaxGreenThreads); w.discovered++ {
		// The list grows before its new entry is set.
		address := r.Word(list + w.discovered*wordSize)
		if address == 0 {
			return r.Err
		}
		found(address)
	}
	if count > runtimes.MaxGreenThreads {
		return fmt.Errorf("only the first %d are followed", runtimes.MaxGreenThreads)
	}
	return nil
}

func (w *watched) Record(key uint64) (address uint64, size int) { return key, len(w.data) }

// read copies a g, and returns its print or zero.
func (w *watched) read(address uint64) (hash uint64) {
	if w.process.Read(address, w.data) != nil {
		return 0
	}
	hash = w.status.in(w.data) &^ beingScanned
	for _, f := range [...]field{w.id, w.stops, w.sp, w.waitReason} {
		hash = runtimes.Mix(hash<<1|hash>>63, f.in(w.data))
	}
	return hash | 1
}

func (w *watched) Look(key, known uint64) runtimes.Sight {
	sight := runtimes.Sight{Print: w.read(key)}
	switch state := w.status.in(w.data) &^ beingScanned; {
	case sight.Print == 0:
		return sight
	case sight.Print == known:
		sight.State = runtimes.Unchanged
		return sight
	case state != stateWaiting && state != stateLeaked || w.m.in(w.data) != 0:
		// One that waits and keeps its thread is at work for the collector, on the thread's own stack.
		sight.State = runtimes.Unparked
		return sight
	}
	sight.Reason = cmp.Or(nameOf(w.reasons, w.waitReason.in(w.data)), "waiting")
	var registers stack.Registers
	registers.Set(stack.RIP, w.pc.in(w.data))
	registers.Set(stack.RSP, w.sp.in(w.data))
	if bp := w.bp.in(w.data); bp != 0 {
		registers.Set(stack.RBP, bp)
	}
	sight.Backtrace = w.process.Walk(&registers)
	if w.labels.Labels != 0 {
		sight.Context = w.labels.read(w.process, field{offset: uint64(w.labels.Labels), size: wordSize}.in(w.data))
	}
	if w.process.Forget(); w.read(key) == sight.Print {
		sight.State = runtimes.Parked
	}
	return sight
}

// explain ends a stack at the function that waited, since the reason says what the runtime's frames would. It leaves
// out the collector's workers and their like, which wait all their lives.
func explain(wait *runtimes.Wait) {
	if !slices.ContainsFunc(wait.Stack, outsideRuntime) {
		wait.Reason = ""
	}
	wait.Stack = wait.Stack[runtimeFrames(wait.Stack):]
}
