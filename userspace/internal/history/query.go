package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// A query reads the finest files that stay within these bounds, or else the coarsest there are.
	maxFineBytes = 3 << 20
	maxFineFiles = 1000
)

const (
	maxAnswerBytes, leastAnswerBytes, answerBytesPerFrame = 16 << 20, 2 << 20, 16
	// expansion is about how many times its size a file takes once it is decoded.
	expansion = 35
)

// QueryBounds returns the bounds on the answer to a query.
func (h *History) QueryBounds() aggregate.Options {
	bytes := maxAnswerBytes
	if h.options.Room != 0 {
		bytes = int(min(max(h.options.Room/4, leastAnswerBytes), maxAnswerBytes))
	}
	return aggregate.Options{MaxBytes: bytes, MaxFrames: bytes / answerBytesPerFrame, StandIn: h.namer.StandIn, Name: h.namer.Name}
}

// makeRoom comes before some files are added up. A sum is there twice while it is coarsened or turned into a profile.
func (h *History) makeRoom(files []*file, bounds aggregate.Options) {
	if h.options.Room != 0 && len(files) > 0 {
		largest := slices.MaxFunc(files, func(a, b *file) int { return cmp.Compare(a.size, b.size) })
		h.options.MakeRoom(expansion*largest.size + min(expansion*sizeOf(files), 2*int64(bounds.MaxBytes)))
	}
}

// Query asks for the sum of a range of the history.
type Query struct {
	From, To time.Time
	Filter   aggregate.Filter
	// Detail is what to tell apart. The answer has no Addresses if it takes a merged file, which has none.
	Detail aggregate.Detail
}

// Query returns the sum of the intervals whose middles are in the range, the open one included.
// The profile's Start and Duration tell what they span.
func (h *History) Query(ctx context.Context, query Query) (*stack.Profile, error) {
	var sum *aggregate.Table
	err := h.inTurn(ctx, func() error {
		files, open := h.plan(query.From, query.To, func(files []*file) bool {
			return len(files) <= maxFineFiles && sizeOf(files) <= maxFineBytes
		})
		options := h.QueryBounds()
		h.makeRoom(files, options)
		if options.Detail = query.Detail; slices.ContainsFunc(files, func(f *file) bool { return f.level > 0 }) {
			options.Detail &^= aggregate.Addresses
		}
		sum = aggregate.New(options)
		err := h.eachAhead(ctx, files, func(profile *stack.Profile) { sum.Add(profile, query.Filter) })
		if open != nil {
			sum.Add(open, query.Filter)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return h.CountCoarsening(sum.Profile()), nil
}

// CountCoarsening counts the details that a merged file or an answer has lost, and returns it.
func (h *History) CountCoarsening(sum *stack.Profile) *stack.Profile {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, detail := range aggregate.CoarseningIn(sum.Notes...).Names() {
		h.coarsened[detail]++
	}
	return sum
}

// Totals calls visit for each step of a range, oldest first, with samples whose stacks it must ignore.
// The steps are intervals, or merged files where there would be too many.
func (h *History) Totals(ctx context.Context, from, to time.Time, visit func(*stack.Profile)) error {
	return h.inTurn(ctx, func() error {
		files, open := h.plan(from, to, func(files []*file) bool { return len(files) <= maxFineFiles })
		// What has been visited cannot be taken back, so a damaged file leaves a gap this once.
		if err := h.each(ctx, files, decodeTotals, visit); err != nil && !errors.Is(err, errSetAside) {
			return err
		}
		if open != nil {
			visit(open)
		}
		return nil
	})
}

// plan returns the finest cover of a range that is affordable, and the open interval if it belongs to it.
func (h *History) plan(from, to time.Time, affordable func([]*file) bool) (files []*file, open *stack.Profile) {
	h.mutex.Lock()
	index, open := h.index.clone(), h.open
	var openFile *file
	if open != nil {
		openFile = fileOf(open)
		openFile.first, openFile.last = h.next, h.next
		index.add(openFile)
	}
	h.mutex.Unlock()
	for level := range levels {
		if files = index.cover(from.UnixMilli(), to.UnixMilli(), level); affordable(files) {
			break
		}
	}
	if len(files) > 0 && files[len(files)-1] == openFile {
		return files[:len(files)-1], open
	}
	return files, nil
}

// inTurn runs work once nothing else is reading or tidying, and again for as long as it finds damaged files.
func (h *History) inTurn(ctx context.Context, work func() error) error {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		if err := work(); !errors.Is(err, errSetAside) {
			return err
		}
	}
}

// each decodes files one at a time. It goes on past damaged ones, so that one more try is enough.
func (h *History) each(ctx context.Context, files []*file, decoder decoder, visit func(*stack.Profile)) (damage error) {
	for _, f := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		switch profile, err := h.read(f, decoder); {
		case errors.Is(err, errSetAside):
			damage = err
		case err != nil:
			return err
		default:
			visit(profile)
		}
	}
	return damage
}

// eachAhead decodes each profile while the one before is being visited, which takes about as long.
// It does not if there is no room for two.
func (h *History) eachAhead(ctx context.Context, files []*file, visit func(*stack.Profile)) (err error) {
	if h.QueryBounds().MaxBytes < maxAnswerBytes {
		return h.each(ctx, files, decodeProfile, visit)
	}
	decoded := make(chan *stack.Profile)
	go func() {
		defer close(decoded)
		err = h.each(ctx, files, decodeProfile, func(profile *stack.Profile) { decoded <- profile })
	}()
	for profile := range decoded {
		visit(profile)
	}
	return err
}

func sizeOf(files []*file) (size int64) {
	for _, f := range files {
		size += f.size
	}
	return size
}
