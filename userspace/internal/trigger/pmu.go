package trigger

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// pmuRoot is where the kernel describes its performance monitoring units.
var pmuRoot = "/sys/bus/event_source/devices"

// pmu names a directory of pmuRoot. The empty one stands for the generic events.
type pmu string

// readLine returns the text of a kernel attribute, or "" if there is none.
func readLine(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

func namesIn(path ...string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(path...))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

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

// parseRanges reads the kernel's lists of CPUs and of bits, such as "0-11,13-15".
func parseRanges(list string) (numbers []int, err error) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 16)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("%q is not a list of ranges", list)
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, int(n))
		}
	}
	return numbers, nil
}
