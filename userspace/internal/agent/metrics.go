package agent

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/push"
)

// exposition is Prometheus's text format, which is too simple to be worth the megabytes of its client library.
type exposition struct{ bytes.Buffer }

// family begins a metric. It is a counter if its name says so.
func (e *exposition) family(name, help string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	fmt.Fprintf(&e.Buffer, "# HELP stackweave_%[1]s %s\n# TYPE stackweave_%[1]s %[3]s\n", name, help, kind)
}

func (e *exposition) value(series string, value float64) {
	fmt.Fprintf(&e.Buffer, "stackweave_%s %s\n", series, strconv.FormatFloat(value, 'f', -1, 64))
}

func single[N int | int64 | uint64 | float64](e *exposition, name, help string, value N) {
	e.family(name, help)
	e.value(name, float64(value))
}

func (a *agent) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	var e exposition
	e.family("build_info", "The agent's version.")
	e.value(fmt.Sprintf("build_info{version=%q}", a.options.Version), 1)
	a.collectorMetrics(&e)
	a.historyMetrics(&e)
	pushMetrics(&e, a.pusher.Stats())
	if err := processMetrics(&e); err != nil {
		return err
	}
	text("text/plain; version=0.0.4", e.String())(w, r)
	return nil
}

func (a *agent) collectorMetrics(e *exposition) {
	stats := a.sampler.collector.Stats()
	single(e, "samples_total", "Stacks that were taken, of all events.", stats.Samples)
	complete := stats.Samples
	e.family("incomplete_samples_total", "Stacks that do not reach their thread's first frame.")
	for _, reason := range slices.Sorted(maps.Keys(stats.Incomplete)) {
		e.value(fmt.Sprintf("incomplete_samples_total{reason=%q}", reason), float64(stats.Incomplete[reason]))
		complete -= stats.Incomplete[reason]
	}
	single(e, "complete_samples_total", "Stacks that reach their thread's first frame.", complete)
	single(e, "user_space_samples_total", "Stacks that the kernel handed over to be finished.", stats.InUserSpace)
	single(e, "lost_samples_total", "Samples that are in no profile.", stats.Lost)
	single(e, "discarded_samples_total", "Samples of dropped processes, taken before the kernel's filter had them.", stats.Discarded)
	single(e, "table_bytes", "Unwind tables in the kernel.", stats.TableBytes)
	single(e, "map_bytes", "All BPF maps, with the room for tables.", stats.MapBytes)
	single(e, "symbol_bytes", "An estimate of the memory of symbols and names.", stats.SymbolBytes)
	single(e, "evictions_total", "Tables and symbols that the memory limit pushed out.", stats.Evictions)
	single(e, "files", "Executable files that are known.", stats.Files)
	single(e, "processes", "Processes that are known.", stats.Processes)
}

func (a *agent) historyMetrics(e *exposition) {
	stats := a.history.Stats()
	single(e, "history_bytes", "The history's size on disk.", stats.Bytes)
	single(e, "history_files", "Profiles in the history.", stats.Files)
	single(e, "history_intervals_total", "Intervals that were finished.", stats.Finished)
	single(e, "history_unwritten_intervals", "Intervals that wait in memory for the disk.", stats.Unwritten)
	single(e, "history_write_errors_total", "Tries to write intervals that failed.", stats.WriteErrors)
	single(e, "history_dropped_intervals_total", "Intervals that were never written.", stats.Dropped)
	single(e, "history_damaged_files_total", "Files that were damaged or missing.", stats.Damaged)
	e.family("history_coarsened_total", "Merged files and answers that lost a detail in order to stay within their bounds.")
	for _, detail := range aggregate.AllCoarsening.Names() {
		e.value(fmt.Sprintf("history_coarsened_total{detail=%q}", detail), float64(stats.Coarsened[detail]))
	}
	if !stats.Oldest.IsZero() {
		single(e, "history_start_time_seconds", "When the history begins, as a Unix time.", stats.Oldest.Unix())
	}
}

func pushMetrics(e *exposition, backends []push.Stats) {
	each := func(name, help string, value func(push.Stats) uint64) {
		e.family(name, help)
		for _, stats := range backends {
			e.value(fmt.Sprintf("%s{backend=%q}", name, stats.Backend), float64(value(stats)))
		}
	}
	each("push_queue_intervals", "Intervals that wait to be sent.", func(s push.Stats) uint64 { return uint64(s.Pending) })
	each("push_sent_total", "Requests that were accepted.", func(s push.Stats) uint64 { return s.Sent })
	each("push_failures_total", "Tries that failed.", func(s push.Stats) uint64 { return s.Failures })
	each("push_dropped_total", "Requests that were refused, and intervals that expired unsent.", func(s push.Stats) uint64 { return s.Dropped })
}

func processMetrics(e *exposition) error {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return fmt.Errorf("read our CPU time: %w", err)
	}
	statm, err := os.ReadFile("/proc/self/statm")
	var size, resident int
	if err == nil {
		_, err = fmt.Sscan(string(statm), &size, &resident)
	}
	if err != nil {
		return fmt.Errorf("read our memory use: %w", err)
	}
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return fmt.Errorf("count our descriptors: %w", err)
	}
	single(e, "cpu_seconds_total", "The agent's CPU time, without that of its BPF programs.",
		time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds())
	single(e, "resident_bytes", "Resident memory, which includes the maps that are mapped.", resident*os.Getpagesize())
	single(e, "open_descriptors", "Open file descriptors.", len(descriptors))
	return nil
}
