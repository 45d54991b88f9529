package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// pmuRoot is where the kernel describes its performance monitoring units.
var pmuRoot = "/sys/bus/event_source/devices"

// pmu names a directory of pmuRoot. The empty one stands for the generic events.
type pmu string

func (p pmu) read(path ...string) string { return readLine(pmuRoot, string(p), filepath.Join(path...)) }
func (p pmu) exists() bool               { return p.read("type") != "" }

// events lists the names that the PMU gives to sets of terms.
func (p pmu) events() []string {
	return slices.DeleteFunc(namesIn(pmuRoot, string(p), "events"), func(name string) bool {
		return strings.Contains(name, ".")
	})
}

// findPMU takes the name of a PMU, or of an event that one of them defines.
func findPMU(name, terms string) (pmu, string, error) {
	if terms != "" && pmu(name).exists() {
		return pmu(name), terms, nil
	}
	for _, unit := range namesIn(pmuRoot) {
		if slices.Contains(pmu(unit).events(), name) {
			return pmu(unit), name + "," + terms, nil
		}
	}
	if terms != "" {
		return "", "", fmt.Errorf("this machine has no PMU named %s, only %s; %s",
			name, strings.Join(namesIn(pmuRoot), ", "), whatWorks)
	}
	return "", "", unknownEvent(name)
}

func (p pmu) counter() (counter, error) {
	number, err := strconv.ParseUint(p.read("type"), 10, 32)
	if err != nil {
		return counter{}, fmt.Errorf("read the type of PMU %s: %w", p, err)
	}
	return counter{pmu: uint32(number), cpus: cmp.Or(p.read("cpus"), p.read("cpumask"))}, nil
}

// applyTerms sets the counter from a list such as "event=0x3c,edge,period=1000".
func (p pmu) applyTerms(c *counter, terms string, expandNames bool) error {
	for term := range strings.FieldsFuncSeq(terms, func(r rune) bool { return r == ',' }) {
		key, text, hasValue := strings.Cut(term, "=")
		if !hasValue && expandNames && slices.Contains(p.events(), key) {
			if err := p.applyTerms(c, p.read("events", key), false); err != nil {
				return err
			}
			continue
		}
		value, err := strconv.ParseUint(cmp.Or(text, "1"), 0, 64)
		if err != nil {
			return fmt.Errorf("term %s needs a number, not %q", key, text)
		}
		if err := p.applyTerm(c, key, value); err != nil {
			return err
		}
	}
	return nil
}

func (p pmu) applyTerm(c *counter, key string, value uint64) error {
	fields := []string{"config", "config1", "config2"}
	switch {
	case key == "period":
		c.period = value
		return nil
	case key == "freq":
		c.frequency = value
		return nil
	case slices.Contains(fields, key):
		c.configs[slices.Index(fields, key)] = value
		return nil
	}
	field, ranges, _ := strings.Cut(p.read("format", key), ":")
	bits, err := parseRanges(ranges)
	if err != nil || !slices.Contains(fields, field) {
		known := slices.Concat([]string{"period", "freq"}, namesIn(pmuRoot, string(p), "format"), p.events())
		return fmt.Errorf("unknown term %q%s", key, suggest(key, known))
	}
	if value>>len(bits) != 0 {
		return fmt.Errorf("term %s has %d bits, too few for %#x", key, len(bits), value)
	}
	config := &c.configs[slices.Index(fields, field)]
	for i, bit := range bits {
		*config = *config&^(1<<bit) | value>>i&1<<bit
	}
	return nil
}

// HasCounters reports whether the kernel drives the processor's performance counters.
func HasCounters() bool { return pmu("cpu").exists() || pmu("cpu_core").exists() }

const whatWorks = "cpu-clock, page-faults, context-switches, off-cpu, tracepoints and probes need no hardware counter " +
	"(see stackweave list)"

// explain says what the kernel means by its refusal of a counter.
func (c *counter) explain(err error) error {
	unsupported := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) ||
		errors.Is(err, unix.ENODEV)
	generic := c.pmu == unix.PERF_TYPE_HARDWARE || c.pmu == unix.PERF_TYPE_HW_CACHE || c.pmu == unix.PERF_TYPE_RAW
	switch {
	case c.isWatchpoint() && errors.Is(err, unix.ENOSPC):
		return errors.New("all four of the processor's watchpoints are in use")
	case !unsupported || c.isSoftware() || c.isWatchpoint():
		return err
	case generic && !HasCounters():
		return errors.New("this machine has no hardware counters (no PMU, as is usual in a virtual machine); " + whatWorks)
	}
	return fmt.Errorf("this machine's PMU cannot sample it (%v); %s", err, whatWorks)
}
