package agent

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/procfs"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/push"
)

// exposition is the metrics of one moment. It describes none ahead, which leaves it unchecked by the registry.
type exposition []prometheus.Metric

func (exposition) Describe(chan<- *prometheus.Desc) {}

func (e exposition) Collect(out chan<- prometheus.Metric) {
	for _, metric := range e {
		out <- metric
	}
}

// family returns a function that adds a series to a metric, which is a counter if its name says so.
func (e *exposition) family(name, help string, labels ...string) func(value float64, labelValues ...string) {
	kind, description := prometheus.GaugeValue, prometheus.NewDesc("stackweave_"+name, help, labels, nil)
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return func(value float64, labelValues ...string) {
		metric, err := prometheus.NewConstMetric(description, kind, value, labelValues...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(description, err)
		}
		*e = append(*e, metric)
	}
}

func single[N int | int64 | uint64 | float64](e *exposition, name, help string, value N) {
	e.family(name, help)(float64(value))
}

func (a *agent) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	var e exposition
	e.family("build_info", "The agent's version.", "version")(1, a.options.Version)
	a.collectorMetrics(&e)
	a.historyMetrics(&e)
	pushMetrics(&e, a.pusher.Stats())
	if err := processMetrics(&e); err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(e); err != nil {
		return err
	}
	// A compressor would take a megabyte to save a few kilobytes.
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
	return nil
}

func (a *agent) collectorMetrics(e *exposition) {
	stats := a.sampler.collector.Stats()
	single(e, "samples_total", "Stacks that were taken, of all events.", stats.Samples)
	complete := stats.Samples
	incomplete := e.family("incomplete_samples_total", "Stacks that do not reach their thread's first frame.", "reason")
	for reason, count := range stats.Incomplete {
		incomplete(float64(count), string(reason))
		complete -= count
	}
	single(e, "complete_samples_total", "Stacks that reach their thread's first frame.", complete)
	single(e, "user_space_samples_total", "Stacks that the kernel handed over to be finished.", stats.InUserSpace)
	single(e, "lost_samples_total", "Samples that are in no profile.", stats.Lost)
	single(e, "discarded_samples_total", "Samples of dropped processes, taken before the kernel's filter had them.", stats.Discarded)
	single(e, "limited_samples_total", "Samples whose context was past a limit.", stats.Limited)
	single(e, "table_bytes", "Unwind tables in the kernel.", stats.TableBytes)
	single(e, "map_bytes", "All BPF maps, with the room for tables.", stats.MapBytes)
	single(e, "symbol_bytes", "An estimate of the memory of symbols and names.", stats.SymbolBytes)
	single(e, "evictions_total", "Tables and symbols that the memory limit pushed out.", stats.Evictions)
	single(e, "cached_names_total", "Addresses whose names came from the cache on disk.", a.history.NameCache().Hits())
	single(e, "files", "Executable files that are known.", stats.Files)
	single(e, "processes", "Processes that are known.", stats.Processes)
}

func (a *agent) historyMetrics(e *exposition) {
	stats := a.history.Stats()
	single(e, "history_bytes", "The history's size on disk.", stats.Bytes)
	single(e, "history_excerpt_bytes", "The part of that size which is excerpts of binaries.", stats.ExcerptBytes)
	single(e, "history_files", "Profiles in the history.", stats.Files)
	single(e, "history_intervals_total", "Intervals that were finished.", stats.Finished)
	single(e, "history_unwritten_intervals", "Intervals that wait in memory for the disk.", stats.Unwritten)
	single(e, "history_write_errors_total", "Tries to write intervals that failed.", stats.WriteErrors)
	single(e, "history_dropped_intervals_total", "Intervals that were never written.", stats.Dropped)
	single(e, "history_damaged_files_total", "Files that were damaged or missing.", stats.Damaged)
	coarsened := e.family("history_coarsened_total", "Merged files and answers that lost a detail in order to stay within their bounds.", "detail")
	for _, detail := range aggregate.AllCoarsening.Names() {
		coarsened(float64(stats.Coarsened[detail]), detail)
	}
	if !stats.Oldest.IsZero() {
		single(e, "history_start_time_seconds", "When the history begins, as a Unix time.", stats.Oldest.Unix())
	}
}

func pushMetrics(e *exposition, backends []push.Stats) {
	each := func(name, help string, value func(push.Stats) uint64) {
		add := e.family(name, help, "backend")
		for _, stats := range backends {
			add(float64(value(stats)), stats.Backend)
		}
	}
	each("push_queue_intervals", "Intervals that wait to be sent.", func(s push.Stats) uint64 { return uint64(s.Pending) })
	each("push_sent_total", "Requests that were accepted.", func(s push.Stats) uint64 { return s.Sent })
	each("push_failures_total", "Tries that failed.", func(s push.Stats) uint64 { return s.Failures })
	each("push_limited_total", "Stacks whose context was past the limits on a backend's series.", func(s push.Stats) uint64 { return s.Limited })
	each("push_dropped_total", "Requests that were refused, and intervals that expired unsent.", func(s push.Stats) uint64 { return s.Dropped })
}

func processMetrics(e *exposition) error {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return fmt.Errorf("read our CPU time: %w", err)
	}
	self, err := procfs.Self()
	if err != nil {
		return fmt.Errorf("find ourselves in /proc: %w", err)
	}
	memory, err := self.Statm()
	if err != nil {
		return fmt.Errorf("read our memory use: %w", err)
	}
	descriptors, err := self.FileDescriptorsLen()
	if err != nil {
		return fmt.Errorf("count our descriptors: %w", err)
	}
	single(e, "cpu_seconds_total", "The agent's CPU time, without that of its BPF programs.",
		time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds())
	single(e, "resident_bytes", "Resident memory, which includes the maps that are mapped.", memory.Resident*uint64(os.Getpagesize()))
	single(e, "open_descriptors", "Open file descriptors.", descriptors)
	return nil
}
