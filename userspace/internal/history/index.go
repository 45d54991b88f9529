package history

import (
	"fmt"
	"iter"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

// levels lists the kinds of file, finest first.
var levels = [...]struct {
	name string
	// window is the span of the clock whose intervals are merged into one file.
	window time.Duration
	// kept is how long a file stays once a coarser one holds its samples.
	kept time.Duration
}{
	{name: "interval", kept: 2 * time.Hour},
	{name: "5m", window: 5 * time.Minute, kept: 48 * time.Hour},
	{name: "1h", window: time.Hour},
}

const nameFormat = "%010d-%010d_%d-%d.pb.gz"

// file is one profile of the history.
type file struct {
	level int
	// first and last number the intervals that the file holds.
	first, last uint64
	// start and end are Unix times in milliseconds.
	start, end int64
	size       int64
	// unwritten is the content, until it is on disk. It is the only field that changes.
	unwritten []byte
}

func fileOf(profile *stack.Profile) *file {
	return &file{start: profile.Start.UnixMilli(), end: profile.Start.Add(profile.Duration).UnixMilli()}
}

func (f *file) name() string {
	return levels[f.level].name + "_" + fmt.Sprintf(nameFormat, f.first, f.last, f.start, f.end)
}

func (f *file) middle() int64 { return f.start + (f.end-f.start)/2 }

// parseName returns nil for a name that is not a profile's.
func parseName(name string) *file {
	for level := range levels {
		if rest, ok := strings.CutPrefix(name, levels[level].name+"_"); ok {
			f := &file{level: level}
			_, err := fmt.Sscanf(rest, "%d-%d_%d-%d.pb.gz", &f.first, &f.last, &f.start, &f.end)
			if err == nil && f.name() == name && f.first <= f.last {
				return f
			}
		}
	}
	return nil
}

// index holds each level's files by number. Within a level, no two share an interval.
type index [len(levels)][]*file

// from returns a level's files from the first that ends at or after an interval.
func (x *index) from(level int, interval uint64) []*file {
	files := x[level]
	return files[sort.Search(len(files), func(i int) bool { return files[i].last >= interval }):]
}

// add ignores a file that shares an interval with another of its level, as one copied from elsewhere might.
func (x *index) add(f *file) {
	if later := x.from(f.level, f.first); len(later) == 0 || later[0].first > f.last {
		x[f.level] = slices.Insert(x[f.level], len(x[f.level])-len(later), f)
	}
}

func (x *index) remove(f *file) (found bool) {
	i := slices.Index(x[f.level], f)
	if i >= 0 {
		x[f.level] = slices.Delete(x[f.level], i, i+1)
	}
	return i >= 0
}

func (x *index) clone() (clone index) {
	for level := range x {
		clone[level] = slices.Clone(x[level])
	}
	return clone
}

// all yields the finest level first, and each level by number.
func (x *index) all() iter.Seq[*file] {
	return func(yield func(*file) bool) {
		for _, files := range x {
			for _, f := range files {
				if !yield(f) {
					return
				}
			}
		}
	}
}

// oldest returns when the first file starts, or zero if there is none.
func (x *index) oldest() (start time.Time) {
	for f := range x.all() {
		if start.IsZero() || f.start < start.UnixMilli() {
			start = time.UnixMilli(f.start)
		}
	}
	return start
}

// unwritten returns the intervals that are not on disk. They are written in order, so these are the newest.
func (x *index) unwritten() []*file {
	first := len(x[0])
	for first > 0 && x[0][first-1].unwritten != nil {
		first--
	}
	return slices.Clone(x[0][first:])
}

// merged reports whether a coarser file holds the file's intervals.
func (x *index) merged(f *file) bool {
	for level := f.level + 1; level < len(x); level++ {
		if later := x.from(level, f.first); len(later) > 0 && later[0].first <= f.last {
			return true
		}
	}
	return false
}

// within returns the files of a level that hold only intervals of f.
func (x *index) within(level int, f *file) []*file {
	files := x.from(level, f.first)
	return files[:sort.Search(len(files), func(i int) bool { return files[i].last > f.last })]
}

// parts returns the files that f was merged from, or nil unless all of them are still there.
func (x *index) parts(f *file) []*file {
	if f.level == 0 {
		return nil
	}
	parts, next := x.within(f.level-1, f), f.first
	for _, part := range parts {
		if part.first != next {
			return nil
		}
		next = part.last + 1
	}
	if next != f.last+1 {
		return nil
	}
	return parts
}

// cover returns files that hold each interval of a range once, oldest first. It takes files above a level only where
// their parts are gone. A file counts as being at its middle, so ranges that meet share none; but if that leaves
// nothing, the file that holds the range's middle is the best answer there is.
func (x *index) cover(from, to int64, level int) []*file {
	var chosen, around []*file
	middle := from + (to-from)/2
	var visit func(f *file)
	visit = func(f *file) {
		if f.end < from || f.start >= to {
			return
		}
		parts := x.parts(f)
		switch {
		case parts != nil && (f.level > level || f.start < from || f.end > to):
			for _, part := range parts {
				visit(part)
			}
		case from <= f.middle() && f.middle() < to:
			chosen = append(chosen, f)
		case f.start <= middle && middle <= f.end:
			around = []*file{f}
		}
	}
	for f := range x.all() {
		if !x.merged(f) {
			visit(f)
		}
	}
	if chosen == nil {
		return around
	}
	sort.Slice(chosen, func(i, j int) bool { return chosen[i].first < chosen[j].first })
	return chosen
}

// continues reports whether a file belongs in one merge with the run of files before it.
func continues(run []*file, f *file) bool {
	window := levels[f.level+1].window.Milliseconds()
	return f.first == run[len(run)-1].last+1 && f.middle()/window == run[0].middle()/window
}

// nextMerge returns a run of files that are due to be merged into one of the next level, or nil. A run is due once a
// later file does not belong to it.
func (x *index) nextMerge() []*file {
	for level := range len(x) - 1 {
		var run []*file
		for _, f := range x[level] {
			if f.unwritten != nil {
				return nil
			}
			merged := x.merged(f)
			if len(run) > 0 && (merged || !continues(run, f)) {
				return run
			}
			if !merged {
				run = append(run, f)
			}
		}
	}
	return nil
}
