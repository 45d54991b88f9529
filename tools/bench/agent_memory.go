package main

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// memoryUse is an agent's memory in megabytes. A BPF map that is mapped counts once, as a map.
type memoryUse struct {
	resident, maps float64
	// peak is the most of their sum since the look before. The kernel's high-water mark misses no moment.
	peak float64
}

func (f memoryUse) total() float64 { return f.resident + f.maps }

func (a *runningAgent) look() (f memoryUse) {
	size := func(field string) float64 { return 1024 * must(strconv.ParseFloat(field, 64)) / megabyte }
	mark := numberAfter(a.proc("status"), "VmHWM:") << 10
	const resetMark = "5"
	check(os.WriteFile(a.proc("clear_refs"), []byte(resetMark), 0))
	f.maps = a.sumOfDescriptors("map_type", "memlock") / megabyte
	f.peak = float64(mark)/megabyte + f.maps
	var isMap bool
	for line := range strings.Lines(string(must(os.ReadFile(a.proc("smaps"))))) {
		switch fields := strings.Fields(line); {
		case !strings.HasSuffix(fields[0], ":"):
			isMap = strings.Contains(line, "bpf-map")
		case fields[0] == "Rss:" && isMap:
			f.peak -= size(fields[1])
		case fields[0] == "Rss:":
			f.resident += size(fields[1])
		}
	}
	return f
}

// memoryLog follows an agent's memory over many looks.
type memoryLog struct {
	totals []float64
	peak   float64
}

func (all *memoryLog) add(f memoryUse) {
	all.totals, all.peak = append(all.totals, f.total()), max(all.peak, f.peak)
}

// peakDuring returns the most megabytes, resident and in maps, while some work goes on.
func (a *runningAgent) peakDuring(work func()) (peak float64) {
	a.look()
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			return max(peak, a.look().peak)
		case <-time.After(50 * time.Millisecond):
			peak = max(peak, a.look().peak)
		}
	}
}
