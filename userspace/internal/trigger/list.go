package trigger

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/symbolize"
)

// Offer is an event, or the form of one, that this machine has.
type Offer struct{ Spelling, Description string }

// Offers lists the events other than tracepoints.
func Offers() []Offer {
	offers := []Offer{
		{"off-cpu", "time spent blocked"}, {"wall", "time on a CPU and off it"}, {"crash", "death by a fatal signal"},
		{"parked", "time that goroutines, asyncio tasks, and Haskell and virtual threads wait"},
	}
	counters := allCounters()
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		if c := counters[name]; c.isSoftware() {
			offers = append(offers, Offer{name, "software"})
		} else if HasCounters() && c.available() {
			offers = append(offers, Offer{name, "hardware"})
		}
	}
	for _, name := range namesIn(pmuRoot) {
		for _, event := range pmu(name).events() {
			spelling := name + "/" + event + "/"
			if c, err := parseCounter(spelling); err == nil && c.available() {
				offers = append(offers, Offer{spelling, "PMU"})
			}
		}
	}
	if HasCounters() {
		offers = append(offers, Offer{"rNNNN", "raw hardware event"})
	}
	if pmu("breakpoint").exists() {
		offers = append(offers, Offer{"mem:0xADDRESS/LENGTH:w", "watchpoint"})
	}
	if HasUserProbes() {
		offers = append(offers, Offer{"uprobe:PATH:SYMBOL", "user probe"}, Offer{"usdt:PATH:PROVIDER:NAME", "static user probe"},
			Offer{"uretprobe:PATH:SYMBOL", "return of a user function"}, Offer{"alloc", "bytes allocated"}, Offer{"heap", "bytes still live"})
	}
	if HasKernelProbes() {
		offers = append(offers, Offer{"kprobe:FUNCTION", "kernel probe"})
	}
	return offers
}

// available asks the kernel whether it could sample the counter. Without the privilege to ask, it takes the
// processor's own events on trust.
func (c counter) available() bool {
	c.period, c.frequency = 1<<20, 0
	cpus, _ := parseRanges(c.cpus)
	event, err := openPerfEvent(c.attributes(), -1, append(cpus, 0)[0])
	if err != nil {
		return errors.Is(err, unix.EACCES) && (c.pmu <= unix.PERF_TYPE_RAW)
	}
	_ = event.Close()
	return true
}

// Probes lists the functions and static probes of a program or, if there is none of that name, a library.
func Probes(name string) (offers []Offer, err error) {
	files, err := findFiles(name, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = files.Close() }()
	file, err := openProbed(files[len(files)-1])
	if err != nil {
		return nil, err
	}
	probes, err := staticProbes(file.elf)
	if err != nil {
		return nil, err
	}
	descriptions := map[string]string{}
	for _, probe := range probes {
		descriptions["usdt:"+name+":"+probe.provider+":"+probe.name] = "static user probe"
	}
	for _, function := range file.functions() {
		if !function.isChooser() && !fragment.MatchString(function.name) {
			descriptions["uprobe:"+name+":"+symbolize.Demangle(function.name)] = "user probe"
		}
	}
	for _, spelling := range slices.Sorted(maps.Keys(descriptions)) {
		offers = append(offers, Offer{spelling, descriptions[spelling]})
	}
	return offers, nil
}
