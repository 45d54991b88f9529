package history

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/excerpt"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const wideBytes = 200_000

var wideID = strings.Repeat("c", 32)

// addWide finishes an interval with a deferred sample at each of the first addresses of the function "wide".
func (f *fixture) addWide(addresses uint64) {
	f.t.Helper()
	source := testkit.TempFile(f.t, "wide.s", fmt.Sprintf(".globl wide; .type wide, @function; wide: .fill %d, 1, 0x90; .size wide, . - wide\n", wideBytes))
	descriptor, err := os.Open(testkit.Build(f.t, "libwide.so", "gcc", "-shared", "-nostdlib", source))
	f.must(err)
	file, err := object.Open(descriptor, "/lib/libwide.so", symbolize.Options{})
	f.must(err)
	defer file.Close()
	f.Excerpts().Add(wideID, file, func() bool { return true })
	first, taken := file.Symbols.Place(file.ELF.Section(".text").Offset), interval(f.added)
	first.Object.Excerpt = wideID
	sample := taken.Samples[0]
	taken.Samples = nil
	for i := range addresses {
		sample.Stack = []*stack.Location{{Object: first.Object, Address: first.Address + i}}
		taken.Samples = append(taken.Samples, sample)
	}
	f.Add(taken)
	f.added++
	f.must(f.Finish())
}

func (f *fixture) first() *stack.Profile {
	f.t.Helper()
	sum, err := f.Query(f.t.Context(), Query{From: at(0), To: at(1)})
	f.must(err)
	return sum
}

func TestDeferredFramesAreNamedOnlyWhenRead(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		f := newFixture(t, t.TempDir())
		cursor, err := f.Cursor("backend")
		f.must(err)
		// By address these stacks are more than a merged file has room for. By name they are one.
		f.addWide(wideBytes)
		if pushed, _, err := cursor.Next(t.Context()); err != nil || pushed.Samples[0].Stack[0].Name(0) != "wide" {
			t.Fatal("what is pushed has no name", err)
		}
		if restart {
			f.reopen()
		} else {
			f.must(cursor.Done())
		}
		if sum := f.first(); len(sum.Samples) != 1 || sum.Samples[0].Stack[0].Name(0) != "wide" || sum.Samples[0].Values[0] != wideBytes {
			t.Fatalf("the answer has %d stacks, first %s", len(sum.Samples), sum.Samples[0].Stack[0].Name(0))
		}
		f.grow(int(time.Hour/step) + 3)
		for _, level := range []string{"5m", "1h"} {
			merged, _ := filepath.Glob(f.store.path(level + "_0000000001-*"))
			read := testkit.ReadPprof(t, merged[0])
			isWide := func(s *profile.Sample) bool { return s.Value[0] == wideBytes && len(s.Location[0].Line) == 0 }
			if !slices.ContainsFunc(read.Sample, isWide) || aggregate.CoarseningIn(read.Comments...) != 0 {
				t.Errorf("the %s file has %d stacks, and says %q", level, len(read.Sample), read.Comments)
			}
		}
	}
}

func TestAnExcerptGoesWithItsLastProfile(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir())
	f.options.MaxAge = 5 * time.Hour
	f.addWide(10)
	f.must(os.Chtimes(f.store.path(filepath.Join(excerpt.Directory, wideID)), at(1), at(1)))
	for range 5 {
		f.reopen()
		f.grow(int(time.Hour / step))
	}
	if !slices.ContainsFunc(f.first().Samples, func(s stack.Sample) bool { return s.Stack[0].Name(0) == "wide" && s.Values[0] == 10 }) {
		t.Error("the name has gone with the interval")
	}
	f.reopen()
	f.grow(int(2*time.Hour/step) + 2)
	if left, _ := os.ReadDir(f.store.path(excerpt.Directory)); len(left) > 0 || f.Stats().ExcerptBytes != 0 {
		t.Errorf("these are left: %v", left)
	}
}

func TestADamagedExcerptIsToldOf(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir())
	f.addWide(10)
	f.must(os.Truncate(f.store.path(filepath.Join(excerpt.Directory, wideID)), 100))
	sum := f.first()
	testkit.RequireText(t, strings.Join(sum.Notes, "\n"), "excerpt of /lib/libwide.so cannot be read")
	testkit.RequireText(t, f.logged.String(), "/lib/libwide.so", "damaged")
	if len(sum.Samples) != 10 || f.Stats().Damaged != 1 || f.Excerpts().Use(wideID) {
		t.Errorf("%d stacks are left, and the history says %+v", len(sum.Samples), f.Stats())
	}
}
