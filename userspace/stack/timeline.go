package stack

import "time"

// Timeline is a profile's samples with their times kept. Its moments hold indexes into its tables.
type Timeline struct {
	Types []SampleType
	// Start is zero time for the moments, none of which ends after Duration.
	Start    time.Time
	Duration time.Duration
	// Notes are sentences to show with the timeline, such as what was left out.
	Notes []string

	// The first of each table is empty, so that an index of zero means none. A stack holds the leaf first.
	Threads  []Thread
	Stacks   [][]*Location
	Contexts []map[string]string

	// Moments are in order of time.
	Moments []Moment
}

// Thread is a thread of a timeline. A waker that is none, such as an interrupt, has only Process.
type Thread struct {
	Process, Name string
	PID, TID      int
}

// State is what a thread was doing at a moment.
type State uint8

// The states.
const (
	// Hit is an event that takes no time, such as a probe's.
	Hit State = iota
	// Running is a sample of a clock.
	Running
	// Asleep lasts until the thread runs again, so it ends with the time on the run queue after the wake-up.
	Asleep
	// Preempted is all spent on the run queue.
	Preempted
)

// StateOf returns the state that an event of a trace tells.
func StateOf(t SampleType, offCPU, preempted bool) State {
	switch {
	case preempted:
		return Preempted
	case offCPU || t.Event == "off-cpu":
		return Asleep
	case t.Period > 0 || t.Event == "wall":
		return Running
	}
	return Hit
}

// Moment is one sample, hit or wait. A wait is a moment that is Asleep or Preempted, and its value is its length.
type Moment struct {
	Time  time.Duration
	Value int64
	// Queued is how much of a wait was spent on the run queue, at its end.
	Queued time.Duration
	Activity
}

// Activity is all that a moment says but for its time and its size.
type Activity struct {
	Thread, Stack, Context int32
	// Waker is the thread that ended a sleep, and WakerStack its stack as it did.
	Waker, WakerStack int32
	Type              uint8
	State             State
}

// IsWait reports whether the thread was off a CPU.
func (a Activity) IsWait() bool { return a.State >= Asleep }

// End returns when a wait was over. Other moments end as they begin.
func (m Moment) End() time.Duration {
	if m.IsWait() {
		return m.Time + time.Duration(m.Value)
	}
	return m.Time
}

// Woken returns when a wait's time on the run queue began.
func (m Moment) Woken() time.Duration { return m.End() - m.Queued }
