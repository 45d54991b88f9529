package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// timelineFlags are report's flags for timelines.
type timelineFlags struct {
	from, to offset
	tids     []int
	byThread bool
	waits    bool
}

// offset is a flag for a time since the start, in which a bare number means seconds.
type offset struct{ seconds }

func (o *offset) Set(text string) error {
	number, notNumber := strconv.ParseFloat(text, 64)
	if length, err := time.ParseDuration(text); notNumber == nil && number == 0 || err == nil && length == 0 {
		o.seconds = 0
		return nil
	}
	return o.seconds.Set(text)
}

func (f *timelineFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.from, "from", "keep a timeline from this `TIME` after its start, such as 1.5s")
	flags.Var(&f.to, "to", "keep a timeline until this `TIME` after its start")
	flags.IntSliceVar(&f.tids, "tid", nil, "keep only the threads of a timeline that have these `TIDs`")
	flags.BoolVar(&f.byThread, "by-thread", false, "keep the threads of a timeline apart in the table and in profiles")
	flags.BoolVar(&f.waits, "waits", false, "print a timeline's longest waits, each with the thread that ended it")
}

// narrow returns the part of a file that the flags ask for. A base is split by thread too, but is kept whole.
func (f *timelineFlags) narrow(cmd *cobra.Command, p *stack.Profile, isBase bool) (*stack.Profile, error) {
	t := p.Timeline
	given := slices.DeleteFunc([]string{"from", "to", "tid", "by-thread", "waits"}, func(name string) bool { return !cmd.Flags().Changed(name) })
	if isBase || len(given) == 0 {
		if t != nil && f.byThread {
			p = timeline.Sum(t, true).Profile
		}
		return p, nil
	}
	if t == nil {
		return nil, fmt.Errorf("--%s needs a timeline, such as record -o x.trace.json writes", given[0])
	}
	from, to := time.Duration(f.from.seconds), time.Duration(f.to.seconds)
	if !cmd.Flags().Changed("to") {
		to = math.MaxInt64
	}
	if from > t.Duration {
		return nil, fmt.Errorf("--from is past the timeline's end, at %s", t.Duration)
	}
	if to <= from {
		return nil, errors.New("--to must be after --from")
	}
	if f.waits {
		return p, nil // a wait's cause may lie outside the part
	}
	t = timeline.Clip(t, from, to)
	if len(f.tids) > 0 {
		t = timeline.Keep(t, func(m stack.Moment) bool { return slices.Contains(f.tids, t.Threads[m.Thread].TID) })
	}
	return timeline.Sum(t, f.byThread).Profile, nil
}

// overlaps reports whether some of a moment lies in the part that the flags ask for.
func (f *timelineFlags) overlaps(t *stack.Timeline, m stack.Moment) bool {
	return m.End() > time.Duration(f.from.seconds) && (f.to.seconds == 0 || m.Time < time.Duration(f.to.seconds)) &&
		(len(f.tids) == 0 || slices.Contains(f.tids, t.Threads[m.Thread].TID))
}
