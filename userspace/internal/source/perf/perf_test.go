package perf

import (
	"os"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

const noSuchPID = 1<<22 + 1 // above the kernel's limit

func TestRecordsOfTwoCPUsComeInOrder(t *testing.T) {
	var s sorter
	for _, time := range []uint64{30, 50, 10, 20} {
		s.add(record{time: time})
	}
	first := s.until(30)
	s.add(record{time: 40})
	var times []uint64
	for _, r := range append(first, s.until(60)...) {
		times = append(times, r.time)
	}
	if len(first) != 3 || !slices.Equal(times, []uint64{10, 20, 30, 40, 50}) {
		t.Errorf("got %v, with %d in the first round", times, len(first))
	}
}

func TestMappingReplacesWhatItCovers(t *testing.T) {
	var all processes
	var p process
	span := func(start, end, offset uint64) mapping {
		return mapping{Mapping: proc.Mapping{Start: start, End: end, Offset: offset, Path: "/lib"}}
	}
	for _, m := range []mapping{span(10, 50, 100), span(60, 70, 0), span(20, 30, 7), span(45, 80, 0)} {
		all.insert(&p, m.Mapping)
	}
	want := []mapping{span(10, 20, 100), span(20, 30, 7), span(30, 45, 120), span(45, 80, 0)}
	if !slices.Equal(p.mappings, want) || p.hasCodeAt(80) || p.mappings[p.indexOf(30)].Offset != 120 {
		t.Errorf("got %+v", p.mappings)
	}
}

func TestProcessOutlivesItsMainThread(t *testing.T) {
	all := processes{byPID: map[int]*process{}}
	main, worker := thread{5, 5}, thread{5, 6}
	for _, body := range []any{&named{main, "server", true}, &forked{worker, main}, &exited{main}} {
		all.apply(record{body: body})
	}
	if p := all.byPID[5]; p == nil || p.name != "server" || p.threads[6].name != "server" {
		t.Fatalf("got %+v", p)
	}
	if all.apply(record{body: &exited{worker}}); len(all.byPID) != 0 {
		t.Errorf("left %+v", all.byPID)
	}
}

func TestProcessSampledAfterItsExitIsForgotten(t *testing.T) {
	all := processes{byPID: map[int]*process{}}
	for _, pid := range []int{noSuchPID, os.Getpid()} {
		all.get(pid).thread(noSuchPID)
	}
	all.sweep(now() + sweepInterval)
	if all.sweep(all.sweptAt - 1); all.byPID[noSuchPID] == nil {
		t.Fatal("it was forgotten while its records may be waiting")
	}
	all.sweep(now() + sweepInterval)
	if own := all.byPID[os.Getpid()]; len(all.byPID) != 1 || own == nil || own.threads[own.pid] == nil || own.threads[noSuchPID] != nil {
		t.Errorf("left %+v, and of this process %+v", all.byPID, own)
	}
}

// Each CPU's events are switched on and off in turn, so a child can be sampled although no record tells of its fork.
func TestSampleWithoutAForkHasNoOwner(t *testing.T) {
	s := &Source{events: &events{}, processes: processes{byPID: map[int]*process{}}, begun: 10}
	s.config.Events = []*trigger.Event{{}}
	s.ended.Store(20)
	for _, time := range []uint64{5, 15, 25} {
		s.take(&sample{thread: thread{noSuchPID, noSuchPID}}, time)
	}
	if len(s.ready) != 0 || s.dropped.Load() != 1 {
		t.Errorf("%d samples were counted as lost, and these records given: %v", s.dropped.Load(), s.ready)
	}
}

func TestUnmappedCodeDoesNotPileUp(t *testing.T) {
	const high, size = 1 << 60, 4096
	all, self := processes{byPID: map[int]*process{}}, thread{os.Getpid(), os.Getpid()}
	for i := range uint64(maxGainedMappings + 10) {
		all.apply(record{body: &mapped{self, proc.Mapping{Start: high + i*size, End: high + (i+1)*size}}})
	}
	if p := all.byPID[self.pid]; len(p.mappings) != p.mappingsRead+10 || p.executable == nil || !p.hasCodeAt(high+maxGainedMappings*size) {
		t.Errorf("%d mappings, of which %d were read", len(p.mappings), p.mappingsRead)
	}
}
