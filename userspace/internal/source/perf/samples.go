package perf

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// take turns a sample into a stack and a tally, after the files and the owner that are new.
func (s *Source) take(taken *sample, time uint64) {
	from := s.events.byID[taken.eventID]
	if ended := s.ended.Load(); time < s.begun || ended != 0 && time > ended {
		return
	}
	p := s.processes.get(taken.pid)
	if p == nil || !s.isWanted(p) {
		return
	}
	// A sample from before the process was read may be of another program. If it had gone by then, nothing is known of it.
	if time < p.readAt {
		s.dropped.Add(1)
		return
	}
	t := p.thread(taken.tid)
	// A thread can have inherited events, and then have got its own too.
	if t.origin == nil {
		t.origin = &from.thread
	} else if *t.origin != from.thread {
		return
	}
	s.walks.Add(1)
	event, record := s.config.Events[from.event], s.stackOf(taken, p)
	tally := source.Tally{Stack: record.ID, Owner: s.announceOwner(p, t, taken.tid), Value: event.Every * event.Worth, Hits: 1, Event: uint32(from.event)}
	s.ready = append(s.ready, record, tally)
}

func (s *Source) isWanted(p *process) bool {
	if _, dropped := s.processes.dropped.Load(p.id); dropped {
		return false
	}
	return len(s.config.Names) == 0 || slices.ContainsFunc(s.config.Names, func(wanted string) bool { return proc.IsNamed(p.name, wanted) })
}

func (s *Source) announceOwner(p *process, t *threadState, tid int) uint64 {
	owner, record := &p.owner, source.Owner{Process: p.id, PID: p.pid, ParentPID: p.parent, Name: p.name}
	if s.config.ByThread {
		owner, record.TID, record.ThreadName = &t.owner, tid, t.name
	}
	if epoch := s.epoch.Load(); owner.process != p.id || owner.epoch != epoch {
		if owner.process != p.id {
			owner.id = s.processes.newID()
		}
		if owner.process, owner.epoch, record.ID = p.id, epoch, owner.id; p.executable != nil {
			record.Executable = s.idOf(p.executable, p.pid)
		}
		s.emit(&record)
	}
	return owner.id
}

func (s *Source) stackOf(taken *sample, p *process) *source.Stack {
	s.lastStack++
	record := &source.Stack{ID: source.UnsentStack + s.lastStack, KernelDepth: len(taken.kernel), Frames: make([]source.Frame, len(taken.kernel))}
	for i, address := range taken.kernel {
		record.Frames[i] = source.Frame(address - uint64(min(i, 1)))
	}
	pc, _ := taken.registers.Get(stack.RIP)
	// In an exec or an exit, the registers are those of a program that is no more.
	isBetweenPrograms := len(taken.kernel) > 0 && len(taken.stack) == 0 && !p.hasCodeAt(pc)
	switch {
	case taken.abi == unix.PERF_SAMPLE_REGS_ABI_32:
		record.Incomplete = stack.Process32Bit
	case taken.abi != unix.PERF_SAMPLE_REGS_ABI_NONE && !isBetweenPrograms:
		record.Process, record.HandedOver = p.id, true
		record.Snapshot = &source.Snapshot{Registers: taken.registers, Mappings: s.mappingsOf(p), Callers: taken.chain}
		sp, _ := taken.registers.Get(stack.RSP)
		record.Snapshot.Add(sp, taken.stack)
	}
	return record
}

// mappingsOf returns a list that all of the process's samples share until it is out of date.
func (s *Source) mappingsOf(p *process) []source.Mapping {
	if forgotten := s.forgotten.Load(); p.listed == nil || p.listedAt != forgotten {
		p.listed, p.listedAt = make([]source.Mapping, len(p.mappings)), forgotten
		for i := range p.mappings {
			m := &p.mappings[i]
			p.listed[i] = source.Mapping{Start: m.Start, End: m.End, First: s.firstFrame(m, p.pid)}
		}
	}
	return p.listed
}
