package stack

import "time"

// SampleType describes one column of a profile's values.
type SampleType struct {
	// Event is the trigger as the user spells it, such as "cpu-clock" or "off-cpu".
	Event string
	// Unit is "samples", "count", "nanoseconds" or "bytes".
	Unit string
	// Period is the CPU time that one sample stands for, for a clock event. Otherwise it is zero.
	Period time.Duration
	// Gauge marks values that are a state at the profile's end, such as bytes that are live. Other values are sums over
	// its span. Merging profiles adds sums up, and takes the last state of a gauge.
	Gauge bool
}

// Sample is one distinct stack of one process, with its totals.
type Sample struct {
	// Stack holds the leaf first. An incomplete stack ends in its Reason's marker.
	Stack []*Location
	// Values has one entry for each of the profile's types.
	Values []int64
	// Process is the process's name. PID is zero where processes were merged.
	Process string
	PID     int
	// Thread and TID are set only in a profile that is split by thread.
	Thread string
	TID    int
	// Labels may be shared between samples and must not be changed.
	Labels map[string]string
	// Context holds the few labels that a runtime gave this sample, such as a goroutine's, where Labels has those of the
	// process. It may be shared between samples and must not be changed.
	Context map[string]string
}

// Profile is the stacks seen during a span of time.
type Profile struct {
	Types    []SampleType
	Samples  []Sample
	Start    time.Time
	Duration time.Duration
	// Notes are sentences to show with the profile, such as what was lost.
	Notes []string
	// DefaultEvent is the event to show when the reader asks for none. It is empty unless the profile's maker chose one.
	DefaultEvent string
	// Timeline has the samples one by one, if their times were kept. Its Types are the profile's. Merging leaves it out.
	Timeline *Timeline
}
