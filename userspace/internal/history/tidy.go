package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// mergedFile bounds a running sum's memory, and what a query over a day has to read.
var mergedFile = aggregate.Options{Detail: aggregate.Threads | aggregate.Contexts, MaxBytes: 5 << 20, MaxFrames: 300_000, SpansPerProfile: 25}

const leastMergedBytes = 2 << 20

// mergeBounds leaves room for the sums of two levels, and for a profile and its encoding, which take twice as much.
func (h *History) mergeBounds() aggregate.Options {
	bounds := mergedFile
	if h.options.Room != 0 {
		bounds.MaxBytes = int(min(max(h.options.Room/6, leastMergedBytes), int64(mergedFile.MaxBytes)))
		bounds.MaxFrames = mergedFile.MaxFrames * bounds.MaxBytes / mergedFile.MaxBytes
	}
	bounds.StandIn = h.namer.StandIn
	return bounds
}

// Tidy merges the files that are due, and removes those past the limits of age and size.
func (h *History) Tidy(ctx context.Context, now time.Time) error {
	for {
		var due []*file
		// Queries get their turn between merges.
		err := h.inTurn(ctx, func() error {
			if err := h.expire(now); err != nil {
				return err
			}
			h.mutex.Lock()
			due = h.index.nextMerge()
			h.mutex.Unlock()
			if due == nil {
				return nil
			}
			return h.merge(ctx, due)
		})
		if err != nil || due == nil {
			return err
		}
	}
}

func (h *History) merge(ctx context.Context, parts []*file) error {
	h.makeRoom(parts, h.mergeBounds())
	sum := h.sums[parts[0].level].take(parts)
	if sum == nil {
		sum = aggregate.New(h.mergeBounds())
		if err := h.each(ctx, parts, decodeProfile, func(profile *stack.Profile) { addPart(sum, parts[0].level, profile) }); err != nil {
			return err
		}
	}
	profile := h.CountCoarsening(sum.Profile())
	data, err := encode(profile)
	if err != nil {
		return err
	}
	f := fileOf(profile)
	f.level, f.first, f.last, f.size = parts[0].level+1, parts[0].first, parts[len(parts)-1].last, int64(len(data))
	if err := h.store.write(f.name(), data); err != nil {
		return fmt.Errorf("store a merged profile: %w", err)
	}
	if f.level < len(h.sums) {
		h.sums[f.level].add(f, *profile, h.mergeBounds())
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.index.add(f)
	return nil
}

func (h *History) expire(now time.Time) error {
	defer h.tidyExcerpts(now)
	// Excerpts are past their share only if the limit has been lowered.
	room := h.options.MaxBytes - min(h.excerpts.Bytes(), h.options.MaxBytes/2)
	h.mutex.Lock()
	expired := h.takeOld(now)
	expired = append(expired, h.takeExcess(room)...)
	h.mutex.Unlock()
	for _, f := range expired {
		if err := h.store.remove(f.name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove an old profile: %w", err)
		}
	}
	return nil
}

// takeOld takes the files that are too old out of the index. The finest come first: were a merged file removed
// before its parts, a crash in between would have them merged again.
func (h *History) takeOld(now time.Time) (old []*file) {
	for f := range h.index.all() {
		age := now.Sub(time.UnixMilli(f.end))
		if f.unwritten == nil && (age > h.options.MaxAge || age > levels[f.level].kept && h.spare(f)) {
			old = append(old, f)
		}
	}
	for _, f := range old {
		h.index.remove(f)
	}
	return old
}

// spare reports whether only detail is lost with a file: it has been merged, and no cursor waits for it.
func (h *History) spare(f *file) bool {
	for _, cursor := range h.cursors {
		if f.level == 0 && f.last > cursor.done {
			return false
		}
	}
	return h.index.merged(f)
}

// takeExcess takes files out of the index until the rest fit. Spare files get up to half of the room.
func (h *History) takeExcess(room int64) (excess []*file) {
	for {
		var total, spareTotal int64
		oldest, oldestSpare := &file{first: math.MaxUint64}, &file{first: math.MaxUint64}
		for f := range h.index.all() {
			total += f.size
			if f.first <= oldest.first {
				oldest = f
			}
		}
		if total <= room || oldest.unwritten != nil || oldest.last+1 == h.next {
			return excess
		}
		for f := range h.index.all() {
			if h.spare(f) {
				spareTotal += f.size
				if f.first < oldestSpare.first {
					oldestSpare = f
				}
			}
		}
		if spareTotal > room/2 {
			oldest = oldestSpare
		}
		for level := range oldest.level + 1 {
			for _, f := range slices.Clone(h.index.within(level, oldest)) {
				h.index.remove(f)
				excess = append(excess, f)
			}
		}
	}
}
