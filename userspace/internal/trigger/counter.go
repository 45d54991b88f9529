package trigger

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// counter describes a perf event that overflows.
type counter struct {
	// pmu is the type of the PMU, as perf_event_open takes it.
	pmu uint32
	// configs are config, config1 and config2. A watchpoint keeps its address and length in the last two.
	configs           [3]uint64
	access            uint32
	bits              uint64
	frequency, period uint64
	// cpus lists the CPUs that the PMU covers, or is empty for all.
	cpus string
}

func (c *counter) isSoftware() bool   { return c.pmu == unix.PERF_TYPE_SOFTWARE }
func (c *counter) isWatchpoint() bool { return c.pmu == unix.PERF_TYPE_BREAKPOINT }
func (c *counter) isClock() bool {
	return c.isSoftware() && c.configs[0] <= unix.PERF_COUNT_SW_TASK_CLOCK
}

func (c *counter) attributes() unix.PerfEventAttr {
	attr := unix.PerfEventAttr{
		Type: c.pmu, Config: c.configs[0], Ext1: c.configs[1], Ext2: c.configs[2], Bp_type: c.access,
		Sample: c.period, Bits: c.bits | unix.PerfBitDisabled, Read_format: unix.PERF_FORMAT_TOTAL_TIME_ENABLED,
	}
	if c.frequency != 0 {
		attr.Sample, attr.Bits = c.frequency, attr.Bits|unix.PerfBitFreq
	}
	if c.isClock() {
		attr.Bits |= unix.PerfBitExcludeIdle
	}
	if c.bits&(unix.PerfBitPreciseIPBit1|unix.PerfBitPreciseIPBit2) != 0 {
		// The kernel lets a program read the stack of a precise event only if the event has a call chain.
		attr.Sample_type = unix.PERF_SAMPLE_CALLCHAIN
	}
	return attr
}

func software(config uint64) counter {
	return counter{pmu: unix.PERF_TYPE_SOFTWARE, configs: [3]uint64{config}}
}

func hardware(config uint64) counter {
	return counter{pmu: unix.PERF_TYPE_HARDWARE, configs: [3]uint64{config}}
}

var namedCounters = map[string]counter{
	"cpu-clock":               software(unix.PERF_COUNT_SW_CPU_CLOCK),
	"task-clock":              software(unix.PERF_COUNT_SW_TASK_CLOCK),
	"page-faults":             software(unix.PERF_COUNT_SW_PAGE_FAULTS),
	"minor-faults":            software(unix.PERF_COUNT_SW_PAGE_FAULTS_MIN),
	"major-faults":            software(unix.PERF_COUNT_SW_PAGE_FAULTS_MAJ),
	"context-switches":        software(unix.PERF_COUNT_SW_CONTEXT_SWITCHES),
	"cpu-migrations":          software(unix.PERF_COUNT_SW_CPU_MIGRATIONS),
	"alignment-faults":        software(unix.PERF_COUNT_SW_ALIGNMENT_FAULTS),
	"emulation-faults":        software(unix.PERF_COUNT_SW_EMULATION_FAULTS),
	"cycles":                  hardware(unix.PERF_COUNT_HW_CPU_CYCLES),
	"instructions":            hardware(unix.PERF_COUNT_HW_INSTRUCTIONS),
	"cache-references":        hardware(unix.PERF_COUNT_HW_CACHE_REFERENCES),
	"cache-misses":            hardware(unix.PERF_COUNT_HW_CACHE_MISSES),
	"branches":                hardware(unix.PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
	"branch-misses":           hardware(unix.PERF_COUNT_HW_BRANCH_MISSES),
	"bus-cycles":              hardware(unix.PERF_COUNT_HW_BUS_CYCLES),
	"stalled-cycles-frontend": hardware(unix.PERF_COUNT_HW_STALLED_CYCLES_FRONTEND),
	"stalled-cycles-backend":  hardware(unix.PERF_COUNT_HW_STALLED_CYCLES_BACKEND),
	"ref-cycles":              hardware(unix.PERF_COUNT_HW_REF_CPU_CYCLES),
}

var aliases = map[string]string{
	"faults": "page-faults", "cs": "context-switches", "migrations": "cpu-migrations", "cpu-cycles": "cycles",
	"branch-instructions": "branches", "idle-cycles-frontend": "stalled-cycles-frontend",
	"idle-cycles-backend": "stalled-cycles-backend",
}

// allCounters returns the named counters and the cache events, such as L1-dcache-load-misses.
func allCounters() map[string]counter {
	all := maps.Clone(namedCounters)
	for cache, name := range []string{"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"} {
		for operation, results := range [][2]string{
			{"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"},
		} {
			for result, ending := range results {
				config := uint64(cache | operation<<8 | result<<16)
				all[name+"-"+ending] = counter{pmu: unix.PERF_TYPE_HW_CACHE, configs: [3]uint64{config}}
			}
		}
	}
	return all
}

// counterNamed finds a generic or raw event.
func counterNamed(name string) (counter, bool) {
	if full, ok := aliases[name]; ok {
		name = full
	}
	if found, ok := namedCounters[name]; ok {
		return found, true
	}
	if digits, ok := strings.CutPrefix(name, "r"); ok {
		if config, err := strconv.ParseUint(strings.TrimPrefix(digits, "0x"), 16, 64); err == nil {
			return counter{pmu: unix.PERF_TYPE_RAW, configs: [3]uint64{config}}, true
		}
	}
	for known, found := range allCounters() {
		if strings.EqualFold(known, name) {
			return found, true
		}
	}
	return counter{}, false
}

func isCounterName(name string) bool {
	_, ok := counterNamed(name)
	return ok
}

// parseCounter reads NAME[:MODIFIERS], NAME/TERMS/[MODIFIERS] or PMU/TERMS/[MODIFIERS].
func parseCounter(spelling string) (counter, error) {
	name, modifiers, _ := strings.Cut(spelling, ":")
	terms := ""
	if parts := strings.Split(spelling, "/"); len(parts) == 3 {
		name, terms, modifiers = parts[0], parts[1], strings.TrimPrefix(parts[2], ":")
	} else if len(parts) > 1 {
		return counter{}, errors.New("a PMU's event is written PMU/TERM=VALUE,…/")
	}
	c, generic := counterNamed(name)
	unit := pmu("")
	if !generic {
		var err error
		if unit, terms, err = findPMU(name, terms); err != nil {
			return c, err
		}
		if c, err = unit.counter(); err != nil {
			return c, err
		}
	}
	if err := unit.applyTerms(&c, terms, true); err != nil {
		return c, err
	}
	return c, c.applyModifiers(modifiers)
}

var modifierLetters = regexp.MustCompile(`^[ukhp]+$`)

func (c *counter) applyModifiers(modifiers string) error {
	if modifiers == "" {
		return nil
	}
	precision := uint64(strings.Count(modifiers, "p"))
	if !modifierLetters.MatchString(modifiers) || precision > 3 {
		return fmt.Errorf("unknown modifier %q: there are u, k, h, and p to ppp", modifiers)
	}
	c.bits |= precision * unix.PerfBitPreciseIPBit1
	if strings.ContainsAny(modifiers, "ukh") {
		for letter, bit := range map[rune]uint64{
			'u': unix.PerfBitExcludeUser, 'k': unix.PerfBitExcludeKernel, 'h': unix.PerfBitExcludeHv,
		} {
			if !strings.ContainsRune(modifiers, letter) {
				c.bits |= bit
			}
		}
	}
	return nil
}

var watchpointSyntax = regexp.MustCompile(`^(0[xX][[:xdigit:]]+|[0-9]+)(?:/([0-9]+))?(?::([rwx]+))?(?::([a-z]+))?$`)

// parseWatchpoint reads ADDRESS[/LENGTH][:ACCESS][:MODIFIERS].
func parseWatchpoint(spelling string) (counter, error) {
	const read, write, execute = 1, 2, 4
	c := counter{pmu: unix.PERF_TYPE_BREAKPOINT}
	parts := watchpointSyntax.FindStringSubmatch(spelling)
	if parts == nil {
		return c, errors.New("a watchpoint is written mem:0xADDRESS/LENGTH:w")
	}
	address, err := strconv.ParseUint(parts[1], 0, 64)
	if err != nil {
		return c, fmt.Errorf("read the address: %w", err)
	}
	length := uint64(4)
	if parts[2] != "" {
		length, _ = strconv.ParseUint(parts[2], 10, 8)
	}
	switch parts[3] {
	case "w":
		c.access = write
	case "", "rw", "wr":
		c.access = read | write
	case "x":
		c.access, length = execute, 8
	default:
		return c, errors.New("an x86 processor can watch for w, rw or x")
	}
	if length != 1 && length != 2 && length != 4 && length != 8 {
		return c, errors.New("a watchpoint covers 1, 2, 4 or 8 bytes")
	}
	if c.access != execute && address%length != 0 {
		return c, fmt.Errorf("address %#x is not a multiple of the length, %d", address, length)
	}
	c.configs[1], c.configs[2] = address, length
	return c, c.applyModifiers(parts[4])
}
