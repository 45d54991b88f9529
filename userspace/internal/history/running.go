package history

import (
	"slices"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// runningSums adds the files of one level up as they are made, which spares their merge most of its work: decoding
// them again. It is only a short cut. A merge whose parts are not those of a sum, as after a restart, reads the files.
type runningSums struct {
	mutex sync.Mutex
	// ended waits for its merge.
	growing, ended runningSum
}

type runningSum struct {
	parts []*file
	table *aggregate.Table
}

// add takes each new file in turn, with its profile.
func (s *runningSums) add(f *file, profile stack.Profile, bounds aggregate.Options) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if parts := s.growing.parts; len(parts) == 0 || !continues(parts, f) {
		s.ended, s.growing = s.growing, runningSum{table: aggregate.New(bounds)}
	}
	f.date(&profile)
	s.growing.parts = append(s.growing.parts, f)
	addPart(s.growing.table, f.level, &profile)
}

// addPart adds a file's profile to the sum for the next level. That of an hour waits for minutes, and so is kept small.
func addPart(sum *aggregate.Table, level int, profile *stack.Profile) {
	if sum.Add(profile, aggregate.Filter{}); level > 0 {
		sum.Trim()
	}
}

// take returns the sum of some files, or nil.
func (s *runningSums) take(parts []*file) (sum *aggregate.Table) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if slices.Equal(parts, s.ended.parts) {
		sum = s.ended.table
	}
	// Files are merged oldest first, so no later merge could use it.
	if ended := s.ended.parts; len(ended) > 0 && ended[0].first <= parts[len(parts)-1].last {
		s.ended = runningSum{}
	}
	return sum
}

// date gives a profile the times that its file states.
func (f *file) date(profile *stack.Profile) {
	profile.Start, profile.Duration = time.UnixMilli(f.start), time.Duration(f.end-f.start)*time.Millisecond
}
