package perfcopy

import (
	"slices"
	"testing"
)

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
	var p process
	for _, m := range []mapping{{start: 10, end: 50, offset: 100}, {start: 60, end: 70}, {start: 20, end: 30, offset: 7}, {start: 45, end: 80}} {
		p.insert(m)
	}
	want := []mapping{{start: 10, end: 20, offset: 100}, {start: 20, end: 30, offset: 7}, {start: 30, end: 45, offset: 120}, {start: 45, end: 80}}
	if !slices.Equal(p.mappings, want) || p.mappingAt(80) != nil || p.mappingAt(30).offset != 120 {
		t.Errorf("got %+v", p.mappings)
	}
}

func TestProcessOutlivesItsMainThread(t *testing.T) {
	all := processes{byPID: map[int]*process{}}
	main, worker := thread{5, 5}, thread{5, 6}
	for _, body := range []any{&named{main, "server", true}, &forked{worker, main}, &exited{main}} {
		all.apply(body)
	}
	if p := all.byPID[5]; p == nil || p.name != "server" || p.threadNames[6] != "server" {
		t.Fatalf("got %+v", p)
	}
	if all.apply(&exited{worker}); len(all.byPID) != 0 {
		t.Errorf("left %+v", all.byPID)
	}
}
