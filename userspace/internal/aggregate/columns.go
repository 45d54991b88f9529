package aggregate

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// column is the totals of one event, by the number of their row.
type column struct {
	stack.SampleType
	totals []int64
	// inTime is set once the event has come at two rates. The totals are nanoseconds from then on.
	inTime bool
	// A gauge's totals are its state at asOf. replaced is set if it has had another state.
	asOf     time.Time
	replaced bool
}

// feed takes one of a profile's values to a column, with the factor that brings it to the column's unit.
type feed struct {
	from   int
	to     *column
	factor int64
}

// feeds finds or makes the columns for a profile, and readies them for its values.
func (t *Table) feeds(profile *stack.Profile, event string) (feeds []feed) {
	var taken []*column
	end := profile.Start.Add(profile.Duration)
	if profile.Start.IsZero() {
		end = time.Time{}
	}
	for from, sampleType := range profile.Types {
		if event != "" && event != sampleType.Event {
			continue
		}
		var c *column
		switch i := slices.IndexFunc(t.columns, func(c *column) bool {
			return stacktable.Alike(c.SampleType, sampleType) && c.Gauge == sampleType.Gauge && !slices.Contains(taken, c)
		}); {
		case i < 0:
			c = &column{SampleType: sampleType, totals: make([]int64, len(t.rows.keys))}
			t.columns = append(t.columns, c)
		case !sampleType.Gauge:
			c = t.columns[i]
		case !end.IsZero() && end.Before(t.columns[i].asOf):
			t.columns[i].replaced, taken = true, append(taken, t.columns[i])
			continue
		default:
			c = t.columns[i]
			clear(c.totals)
			c.SampleType, c.replaced = sampleType, true
		}
		c.asOf, taken = end, append(taken, c)
		feeds = append(feeds, feed{from, c, t.factor(c, sampleType)})
	}
	return feeds
}

// factor returns what turns a type's values into a column's totals. If their rates differ, the column turns to time.
func (t *Table) factor(c *column, sampleType stack.SampleType) int64 {
	ours, theirs := stacktable.Nanoseconds(c.SampleType), stacktable.Nanoseconds(sampleType)
	if !c.inTime && ours == theirs || ours == 0 || theirs == 0 {
		return 1
	}
	if !c.inTime {
		c.inTime = true
		for i, total := range c.totals {
			c.totals[i] = times(total, ours)
		}
	}
	if t.bounded() && c.Unit == "samples" && sampleType.Unit == "samples" {
		c.Period = min(c.Period, sampleType.Period)
	} else {
		c.Unit = "nanoseconds"
		t.addNote(fmt.Sprintf("%s was sampled at different rates, so it is given as time.", c.Event))
	}
	return theirs
}

// read gives the totals of some rows in the unit of the type that it returns.
func (t *Table) read(c *column, rows []uint32, give func(at int, total int64)) stack.SampleType {
	period := int64(1)
	if c.inTime {
		period = stacktable.Nanoseconds(c.SampleType)
	}
	var remainder int64
	for at, number := range rows {
		total := c.totals[number]
		if period > 1 {
			// What one stack rounds away goes to its owner's next.
			if at == 0 || t.rows.keys[number].owner != t.rows.keys[rows[at-1]].owner {
				remainder = period / 2
			}
			total = plus(total, remainder)
			total, remainder = total/period, total%period
		}
		give(at, total)
	}
	return c.SampleType
}

// plus and times stop at the ends of an int64, so that a total too large to hold never passes for a small one.
func plus(a, b int64) int64 {
	switch sum := a + b; {
	case b > 0 && sum < a:
		return math.MaxInt64
	case b < 0 && sum > a:
		return math.MinInt64
	default:
		return sum
	}
}

// times takes a positive factor.
func times(value, factor int64) int64 {
	if factor == 1 {
		return value
	}
	high, low := bits.Mul64(uint64(max(value, -value)), uint64(factor))
	switch {
	case high == 0 && low <= math.MaxInt64:
		return value * factor
	case value < 0:
		return math.MinInt64
	}
	return math.MaxInt64
}
