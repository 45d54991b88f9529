// Package trigger turns perf's event spellings into kernel hooks, and attaches BPF programs to them.
package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// DefaultFrequency is the samples a second, on each CPU, where nothing else is asked for.
	DefaultFrequency = 99
	// maxEvents bounds the events of one recording. It is MAX_EVENTS in bpf/core/event_types.h.
	maxEvents = 16
)

// Kind says what sort of BPF program an event runs.
type Kind uint8

// The kinds of event.
const (
	// Sampled events run a perf_event program: clocks, counters and watchpoints.
	Sampled Kind = iota
	Tracepoint
	UserProbe
	KernelProbe
	// OffCPU and Crash have programs of their own, with fixed hooks.
	OffCPU
	// Wall is a clock, as Sampled is, together with OffCPU.
	Wall
	Crash
	// Alloc and Heap are attached together, by Allocations. Objects follows each, and counts what that weighs.
	Alloc
	Heap
	Objects
	// Parked runs no program: user space reads the runtimes' threads.
	Parked
)

// Settings are the choices that apply to all events. A zero field was not chosen.
type Settings struct {
	// Frequency asks for samples at this rate. DefaultFrequency is for events that have no other default.
	Frequency, DefaultFrequency int
	// Period asks for one stack in this many events.
	Period uint64
	// Weight is "argN" or "retval", with or without ":UNIT": the argument or result of each probe to sum.
	Weight string
}

// Event is a parsed trigger.
type Event struct {
	Kind Kind
	Type stack.SampleType
	// Every is how many runs of the program in recorded processes share one stack. Worth is the value of one run.
	Every, Worth uint64
	// Interval is the bytes for each sample of memory.
	Interval uint64
	// Tick is the least time between two looks at a green thread.
	Tick time.Duration

	counter counter
	// place is a probe's file or a tracepoint's group; name is the symbol or tracepoint; provider is set for USDT.
	place, provider, name string
	// weight is the number of the argument to sum, from 1, or returnedValue.
	weight   int
	onReturn bool
}

// Parse reads event spellings, each of which may be a list with commas. With none, the event is cpu-clock.
func Parse(spellings []string, settings Settings) ([]*Event, error) {
	if settings.Frequency < 0 {
		return nil, fmt.Errorf("frequency %d is not positive", settings.Frequency)
	}
	var events []*Event
	for _, spelling := range splitLists(spellings) {
		if slices.ContainsFunc(events, func(e *Event) bool { return e.Type.Event == spelling }) {
			continue
		}
		event, err := parseOne(spelling)
		if err != nil {
			return nil, fmt.Errorf("event %q: %w", spelling, err)
		}
		event.Type.Event = spelling
		events = append(events, event)
	}
	if events = withObjects(events); len(events) > maxEvents {
		return nil, fmt.Errorf("%d events are more than the %d of one recording", len(events), maxEvents)
	}
	// Beside another event, -c 1 does not mean a clock that ticks every nanosecond.
	onlyClocks := !slices.ContainsFunc(events, func(e *Event) bool { return !e.counter.isClock() })
	for _, event := range events {
		if err := event.setRate(settings, onlyClocks); err != nil {
			return nil, fmt.Errorf("event %q: %w", event.Type.Event, err)
		}
	}
	return events, setWeight(events, settings.Weight)
}

// splitLists splits at commas, except those in a PMU's terms or a C++ name.
func splitLists(lists []string) (spellings []string) {
	if len(lists) == 0 {
		return []string{"cpu-clock"}
	}
	for _, list := range lists {
		start, depth, inTerms := 0, 0, false
		for i, c := range list {
			switch {
			case c == '<' || c == '(':
				depth++
			case c == '>' || c == ')':
				depth--
			case c == '/' && !strings.Contains(list[start:i], ":"):
				inTerms = !inTerms
			case c == ',' && depth <= 0 && !inTerms:
				spellings, start = append(spellings, strings.Trim(list[start:i], " {}")), i+1
			}
		}
		spellings = append(spellings, strings.Trim(list[start:], " {}"))
	}
	return spellings
}

// ownEvents are those that perf does not have.
var ownEvents = map[string]Event{
	"off-cpu":        {Kind: OffCPU},
	"wall":           {Kind: Wall, counter: namedCounters["cpu-clock"]},
	"parked":         {Kind: Parked},
	"crash":          {Kind: Crash},
	stack.AllocEvent: {Kind: Alloc},
	stack.HeapEvent:  {Kind: Heap, Type: stack.SampleType{Gauge: true}},
}

func parseOne(spelling string) (*Event, error) {
	if own, ok := ownEvents[spelling]; ok {
		return &own, nil
	}
	prefix, rest, hasColon := strings.Cut(spelling, ":")
	switch prefix {
	case "uprobe", "uretprobe":
		file, symbol, _ := strings.Cut(rest, ":")
		if file == "" || symbol == "" {
			return nil, fmt.Errorf("a user probe is written %s:PATH:SYMBOL", prefix)
		}
		return &Event{Kind: UserProbe, place: file, name: symbol, onReturn: prefix == "uretprobe"}, nil
	case "usdt":
		parts := strings.Split(rest, ":")
		if len(parts) != 3 || slices.Contains(parts, "") {
			return nil, errors.New("a static probe is written usdt:PATH:PROVIDER:NAME")
		}
		return &Event{Kind: UserProbe, place: parts[0], provider: parts[1], name: parts[2]}, nil
	case "kprobe":
		if rest == "" {
			return nil, errors.New("a kernel probe is written kprobe:FUNCTION")
		}
		return &Event{Kind: KernelProbe, name: rest}, nil
	case "kretprobe":
		return nil, fmt.Errorf("a stack is taken on entry, not on return: use kprobe:%s", rest)
	case "mem":
		watch, err := parseWatchpoint(rest)
		return &Event{Kind: Sampled, counter: watch}, err
	case "tracepoint":
		prefix, rest, hasColon = strings.Cut(rest, ":")
	}
	if hasColon && !modifierLetters.MatchString(rest) && !strings.Contains(prefix, "/") && !isCounterName(prefix) {
		return &Event{Kind: Tracepoint, place: prefix, name: rest}, nil
	}
	parsed, err := parseCounter(spelling)
	return &Event{Kind: Sampled, counter: parsed}, err
}

// setRate decides how often a stack is taken, and so what the values mean.
func (e *Event) setRate(settings Settings, onlyClocks bool) error {
	e.Every, e.Worth, e.Type.Unit = 1, 1, "count"
	c := &e.counter
	frequency, period := uint64(settings.Frequency), settings.Period
	if c.isClock() && (!onlyClocks || frequency != 0) {
		period = 0
	}
	if c.frequency != 0 || c.period != 0 {
		frequency, period = c.frequency, c.period
	}
	if period >= 1<<62 {
		return fmt.Errorf("period %d is too long", period)
	}
	sampledRate := cmp.Or(frequency, uint64(settings.DefaultFrequency), DefaultFrequency)
	switch {
	case e.Kind == OffCPU:
		e.Type.Unit = "nanoseconds"
	case e.Kind == Parked:
		e.Type.Unit, e.Tick = "nanoseconds", max(time.Second/time.Duration(sampledRate), time.Millisecond)
	case e.Kind == Crash, e.Kind == Objects:
	case e.IsMemory():
		return e.setInterval(period)
	case c.isClock():
		return e.setClock(cmp.Or(period, uint64(time.Second)/sampledRate))
	case e.Kind != Sampled || c.isWatchpoint() || c.isSoftware() && (period != 0 || frequency == 0):
		// The program thins these itself. A period kept by the kernel would also count other processes' events.
		e.Every, c.frequency, c.period = max(period, 1), 0, 1
	case period != 0:
		e.Worth, c.frequency, c.period = period, 0, period
	default:
		e.Type.Unit, c.frequency = "samples", sampledRate
		return checkRate(sampledRate)
	}
	return nil
}

func (e *Event) setClock(nanoseconds uint64) error {
	e.counter.frequency, e.counter.period = 0, nanoseconds
	if e.Kind == Wall {
		e.Type.Unit, e.Worth = "nanoseconds", nanoseconds
	} else {
		e.Type.Unit, e.Type.Period = "samples", time.Duration(nanoseconds)
	}
	return checkRate(uint64(time.Second) / max(nanoseconds, 1))
}

func checkRate(frequency uint64) error {
	limit, err := strconv.ParseUint(readLine("/proc/sys/kernel/perf_event_max_sample_rate"), 10, 64)
	if err == nil && frequency > limit {
		return fmt.Errorf("%d samples a second are more than kernel.perf_event_max_sample_rate, which is %d", frequency, limit)
	}
	return nil
}

// returnedValue is the number of the weight that is a function's result.
const returnedValue = -1

var weightSyntax = regexp.MustCompile(`^(?:arg([1-9][0-9]?)|retval)(?::(bytes|count|nanoseconds))?$`)

func setWeight(events []*Event, weight string) error {
	if weight == "" {
		return nil
	}
	parts := weightSyntax.FindStringSubmatch(weight)
	if parts == nil {
		return fmt.Errorf("weight %q is not argN, from arg1, or retval, with an optional :bytes, :count or :nanoseconds", weight)
	}
	number, _ := strconv.Atoi(parts[1])
	if parts[1] == "" {
		number = returnedValue
	}
	used := false
	for _, e := range events {
		if e.onReturn != (number == returnedValue) {
			continue
		}
		if e.Kind == UserProbe || e.Kind == KernelProbe || e.place == "syscalls" && strings.HasPrefix(e.name, "sys_enter_") {
			e.weight, e.Type.Unit, used = number, cmp.Or(parts[2], "bytes"), true
		}
	}
	if !used && number == returnedValue {
		return errors.New("the weight retval needs a uretprobe")
	} else if !used {
		return errors.New("a weight needs an event with arguments: uprobe, usdt, kprobe or syscalls:sys_enter_*")
	}
	return nil
}
