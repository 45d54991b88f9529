package history

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/durable"
	"github.com/stackweave/stackweave/userspace/stack"
)

const step = 150 * time.Second

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// fixture is a history whose i-th interval has one sample, in a function named "f" and i. So a sum shows which it holds.
type fixture struct {
	*History
	t       *testing.T
	options Options
	logged  bytes.Buffer
	added   int
}

func newFixture(t *testing.T, directory string) *fixture {
	f := &fixture{t: t}
	f.options = Options{Directory: directory, MaxAge: 7 * 24 * time.Hour, MaxBytes: 1 << 30, Log: log.New(&f.logged, "", 0)}
	f.reopen()
	t.Cleanup(func() { f.must(f.Close()) })
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) reopen() {
	f.t.Helper()
	if f.History != nil {
		f.must(f.Close())
	}
	var err error
	f.History, err = Open(f.options)
	f.must(err)
}

func at(interval int) time.Time { return epoch.Add(time.Duration(interval) * step) }

func interval(i int) *stack.Profile {
	leaf := &stack.Location{Address: 0x1000, Lines: []stack.Line{{Function: "f" + strconv.Itoa(i), Line: 7}}}
	return &stack.Profile{
		Types: []stack.SampleType{{Event: "cpu-clock", Unit: "samples", Period: time.Second / 19}}, Start: at(i), Duration: step,
		Samples: []stack.Sample{{Stack: []*stack.Location{leaf}, Values: []int64{1}, Process: "app", Labels: map[string]string{"node": "n"}}},
	}
}

func (f *fixture) finish() error {
	f.Add(interval(f.added))
	f.added++
	return f.Finish()
}

func (f *fixture) grow(intervals int) {
	f.t.Helper()
	for range intervals {
		f.must(f.finish())
		f.must(f.Tidy(f.t.Context(), at(f.added)))
	}
}

// counts returns how often each interval is in the sum of a range.
func (f *fixture) counts(from, to time.Time) []int64 {
	f.t.Helper()
	sum, err := f.Query(f.t.Context(), Query{From: from, To: to})
	f.must(err)
	counts := make([]int64, f.added)
	for _, sample := range sum.Samples {
		i, err := strconv.Atoi(sample.Stack[0].Name(0)[1:])
		f.must(err)
		counts[i] += sample.Values[0]
	}
	return counts
}

// require checks that the sum of a range holds some intervals once, and no others.
func (f *fixture) require(from, to int, holds func(interval int) bool) {
	f.t.Helper()
	for i, count := range f.counts(at(from), at(to)) {
		if count > 1 || (count == 1) != holds(i) {
			f.t.Fatalf("the range from %d to %d has interval %d %d times", from, to, i, count)
		}
	}
}

func all(int) bool { return true }

func (f *fixture) glob(pattern string) []string {
	names, err := filepath.Glob(filepath.Join(f.options.Directory, versionDirectory, pattern))
	f.must(err)
	return names
}

func TestRangesHoldEachIntervalOnce(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.grow(100)
	if intervals, hours := len(f.glob("interval_*")), len(f.glob("1h_*")); intervals != 49 || hours != 4 {
		t.Errorf("%d intervals and %d hours, want the last two hours and four", intervals, hours)
	}
	f.reopen()
	f.require(0, 100, all)
	f.require(71, 98, func(i int) bool { return i >= 71 && i < 98 })
	f.require(4, 30, func(i int) bool { return i >= 4 && i < 30 })
	for cut := at(3); cut.Before(at(97)); cut = cut.Add(7*step + time.Second) {
		before, after := f.counts(at(0), cut), f.counts(cut, at(100))
		for i := range before {
			if before[i]+after[i] != 1 {
				t.Fatalf("cut at %s, interval %d counts %d and %d times", cut, i, before[i], after[i])
			}
		}
	}
	if counts := f.counts(at(10), at(10).Add(time.Second)); counts[10] != 1 || counts[11] != 1 {
		t.Error("a range within one file did not get that file")
	}
}

func TestQueriesSeeTheOpenInterval(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.Add(interval(0))
	f.Add(interval(1))
	f.added = 2
	f.require(0, 2, all)
	if counts := f.counts(at(2).Add(-time.Second), at(2).Add(time.Millisecond)); counts[1] != 1 {
		t.Error("the last second did not get the open interval")
	}
	f.grow(1)
	f.require(0, 3, all)
	if stats := f.Stats(); stats.Files != 1 || !stats.Oldest.Equal(epoch) {
		t.Errorf("%+v", stats)
	}
}

// A crash leaves the files from before a step of tidying, with any of those from after it.
func TestEveryStateOfACrashCountsOnce(t *testing.T) {
	f := newFixture(t, t.TempDir())
	for range 28 {
		f.must(f.finish())
	}
	f.must(f.Tidy(t.Context(), at(28)))
	f.must(os.WriteFile(f.glob("1h_*")[0]+durable.TemporarySuffix, []byte("half"), 0o600))
	for _, name := range append(f.glob("interval_*")[:26], f.glob("5m_*")[:12]...) {
		f.reopen()
		f.require(0, 28, all)
		f.must(os.Remove(name))
	}
	if left := f.glob("*" + durable.TemporarySuffix); len(left) > 0 || f.logged.Len() > 0 {
		t.Errorf("left %v, logged %q", left, &f.logged)
	}
}

func TestDamageIsSetAside(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"empty":     func([]byte) []byte { return nil },
		"zeros":     func(data []byte) []byte { return make([]byte, len(data)) },
		"cut":       func(data []byte) []byte { return data[:len(data)-5] },
		"half":      func(data []byte) []byte { return data[:bytes.LastIndex(data, []byte("\x1f\x8b\x08"))] },
		"bit error": func(data []byte) []byte { data[len(data)-20] ^= 4; return data },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, t.TempDir())
			f.grow(4)
			spoil := func(name string) {
				data, err := os.ReadFile(name)
				f.must(errors.Join(err, os.WriteFile(name, damage(data), 0o600)))
			}
			spoil(f.glob("interval_*")[2])
			f.require(0, 4, func(i int) bool { return i != 2 })
			spoil(f.glob("5m_*")[0])
			f.reopen()
			f.grow(1)
			f.require(0, 5, func(i int) bool { return i != 2 })
			if len(f.glob("damaged/*")) != 2 || strings.Count(f.logged.String(), "set aside as") != 2 || len(f.glob("5m_*")) != 2 {
				t.Errorf("files %v, logged %s", f.glob("*"), &f.logged)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	for name, limit := range map[string]func(*Options){
		"age": func(o *Options) { o.MaxAge = time.Hour }, "size": func(o *Options) { o.MaxBytes = 4 << 10 },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, t.TempDir())
			limit(&f.options)
			f.reopen()
			f.grow(80)
			oldest := int(f.Stats().Oldest.Sub(epoch) / step)
			f.reopen()
			if size := f.Stats().Bytes; oldest < 24 || oldest > 76 || size > f.options.MaxBytes {
				t.Errorf("%d bytes from interval %d on", size, oldest)
			}
			f.require(0, 80, func(i int) bool { return i >= oldest })
		})
	}
}

func TestDirectoryIsPrivateAndLocked(t *testing.T) {
	f := newFixture(t, t.TempDir())
	_, err := f.Cursor("backend")
	f.must(err)
	f.grow(3)
	if _, err := Open(f.options); err == nil || !strings.Contains(err.Error(), "another agent") {
		t.Errorf("a second open: %v", err)
	}
	f.must(filepath.Walk(f.options.Directory, func(name string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", name, info.Mode())
		}
		return err
	}))
}

func TestFilesArePlainPprof(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.grow(3)
	data, err := os.ReadFile(f.glob("5m_*")[0])
	f.must(err)
	parsed, err := profile.ParseData(data)
	f.must(err)
	if len(parsed.Sample) != 2 || parsed.Sample[1].Location[0].Line[0].Function.Name != "f1" {
		t.Errorf("pprof reads:\n%s", parsed)
	}
}

func TestReportReadsAFileWithLongTotals(t *testing.T) {
	long := interval(0)
	long.Samples[0].Labels["command"] = strings.Repeat("x", 2000)
	data, err := encode(long)
	if err != nil {
		t.Fatal(err)
	}
	if read, err := export.Read(bytes.NewReader(data)); err != nil || read.Samples[0].Stack[0].Name(0) != "f0" {
		t.Errorf("got %v, %v", read, err)
	}
}

func TestCursor(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.grow(1)
	var cursor *Cursor
	resume := func() {
		f.reopen()
		var err error
		cursor, err = f.Cursor("backend")
		f.must(err)
	}
	var none, some Progress
	some.Add(1)
	some.Add(0)
	some.Add(Window + 1)
	if some.First() != 2 || !some.Has(1) || some.Has(2) || !some.Has(Window+1) || some.Has(Window+2) {
		t.Errorf("got %+v", some)
	}
	next := func(wantInterval int, wantSent Progress) {
		t.Helper()
		got, sent, err := cursor.Next(t.Context())
		if f.must(err); !got.Start.Equal(at(wantInterval)) || sent != wantSent || got.Samples[0].Stack[0].Lines[0].Line != 7 {
			t.Fatalf("got %s with %v sent, want interval %d with %v", got.Start, sent, wantInterval, wantSent)
		}
	}
	resume()
	f.grow(60)
	next(1, none)
	f.must(cursor.Sent(some))
	resume()
	next(1, some)
	f.must(os.Remove(f.glob("interval_0000000002*")[0]))
	for i := 2; i <= 60; i++ {
		next(i, none)
		f.must(cursor.Done())
	}
	if cursor.Missed() != 1 || cursor.Pending() != 0 {
		t.Errorf("missed %d, and %d pending", cursor.Missed(), cursor.Pending())
	}
	// The number of an interval that was sent and then lost must not hide its successor.
	f.must(os.Remove(f.glob("interval_0000000061*")[0]))
	resume()
	f.grow(1)
	next(61, none)
	f.must(cursor.Done())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := cursor.Next(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("at the end: %v", err)
	}
}

// smallDisk mounts a tmpfs with a limit, for a test that is confined.
func smallDisk(t *testing.T, limit string) string {
	t.Helper()
	disk := t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, limit); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) })
	return disk
}

func TestFullDisk(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	disk := smallDisk(t, "size=256k")
	f := newFixture(t, filepath.Join(disk, "data"))
	f.grow(2)
	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatal(err)
	}
	for range 3 {
		if err := f.finish(); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("on a full disk: %v", err)
		}
		f.must(f.Tidy(t.Context(), at(f.added)))
	}
	f.require(0, 5, all)
	f.must(os.Remove(filler))
	f.grow(1)
	f.reopen()
	f.require(0, 6, all)
}

// testdata/v1 was written by the first release. It must never be written again: every later release has to open it.
func TestStoredVersion1(t *testing.T) {
	directory := t.TempDir()
	if err := os.CopyFS(filepath.Join(directory, "v1"), os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	f := newFixture(t, directory)
	end := epoch.Add(4 * time.Hour)
	sum, err := f.Query(t.Context(), Query{From: epoch, To: end, Filter: aggregate.Filter{Owner: func(s *stack.Sample) bool {
		return s.Labels["systemd_unit"] == "shop.service"
	}}})
	f.must(err)
	got := map[string]int64{}
	for _, sample := range sum.Samples {
		for column, value := range sample.Values {
			key := sum.Types[column].Event + " " + sample.Process
			for _, location := range sample.Stack {
				for i := range location.Depth() {
					key += " " + location.Name(i)
				}
			}
			got[key] += value
		}
	}
	for key, want := range map[string]int64{
		"cpu-clock shop do_syscall_64_[k] add bill main":                  70,
		"cpu-clock shop Data.Map.Internal.insert~ libshop.so+0x1a40 main": 21,
		"cpu-clock shop libshop.so+0x1a40 [incomplete: no unwind info]":   7,
		"crash shop add bill main":                                        7,
	} {
		if got[key] != want {
			t.Errorf("%s: %d, want %d, in %v", key, got[key], want, got)
		}
	}
	var total int64
	f.must(f.Totals(t.Context(), epoch, end, func(step *stack.Profile) {
		for _, sample := range step.Samples {
			total += sample.Values[0]
		}
	}))
	cursor, err := f.Cursor("backend")
	f.must(err)
	_, sent, err := cursor.Next(t.Context())
	if total != 7*19 || sum.Types[0].Period != time.Second/19 || cursor.Pending() != 2 || sent != (Progress{first: 1}) || err != nil || f.logged.Len() > 0 {
		t.Errorf("total %d, types %v, %d pending, %v sent, error %v, logged %q", total, sum.Types, cursor.Pending(), sent, err, &f.logged)
	}
}

func FuzzDecode(f *testing.F) {
	data, err := encode(interval(0))
	if err != nil {
		f.Fatal(err)
	}
	const totalsHeader = "\xc2\x3e\x00" // totalsTag and a length, as varints
	f.Add(data, []byte(totalsHeader+`{"events":[{"event":"e"}],"processes":[{"name":"p","values":[1]}]}`))
	f.Fuzz(func(_ *testing.T, file, first []byte) {
		if profile, err := decode(bytes.NewReader(file), decodeProfile); err == nil {
			_, _ = encode(profile)
		}
		if profile, err := decodeTotals(first, nil); err == nil {
			totalsOf(profile)
		}
		parseName(string(first))
		new(Cursor).parse(string(first))
	})
}

// The running sums must give the files that reading their parts back gives.
func TestAMergeIsTheSameAfterARestart(t *testing.T) {
	merged := map[string][]byte{}
	for _, restarts := range []bool{false, true} {
		f := newFixture(t, t.TempDir())
		for len(f.glob("1h_*")) == 0 {
			if f.grow(1); restarts {
				f.reopen()
			}
		}
		for _, path := range append(f.glob("5m_*"), f.glob("1h_*")...) {
			data, err := os.ReadFile(path)
			f.must(err)
			if name := filepath.Base(path); !restarts {
				merged[name] = data
			} else if !bytes.Equal(merged[name], data) {
				t.Errorf("%s differs", name)
			}
		}
	}
}

func TestMergesReadNoFile(t *testing.T) {
	f := newFixture(t, t.TempDir())
	for len(f.glob("1h_*")) == 0 {
		for _, path := range append(f.glob("interval_*"), f.glob("5m_*")...) {
			f.must(os.Truncate(path, 0))
		}
		if f.grow(1); f.Stats().Damaged > 0 {
			t.Fatal(f.logged.String())
		}
	}
	hour, err := f.read(f.index[2][0], decodeProfile)
	f.must(err)
	if want := f.index[2][0].last; uint64(len(hour.Samples)) != want {
		t.Errorf("the hour has %d stacks of %d", len(hour.Samples), want)
	}
}

func TestASumThatNoMergeCanUseIsDropped(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.grow(1)
	f.reopen()
	if f.grow(2); len(f.glob("5m_*")) != 1 || f.sums[0].ended.table != nil {
		t.Error("the sum of a part of five minutes has outlived their merge")
	}
}

// largeInterval is the first interval, with many deep stacks of one sample each.
func largeInterval(stacks int) *stack.Profile {
	const depth = 50
	large := interval(0)
	for i := 1; i < stacks; i++ {
		sample := interval(i).Samples[0]
		sample.Stack = append(sample.Stack, slices.Repeat(large.Samples[0].Stack, depth)...)
		large.Samples = append(large.Samples, sample)
	}
	return large
}

func totalOf(profile *stack.Profile) (total int64) {
	for _, sample := range profile.Samples {
		total += sample.Values[0]
	}
	return total
}

func TestLittleRoomCoarsensMergesAndIsAskedFor(t *testing.T) {
	const stacks = 5000
	for _, room := range []int64{0, 6 << 20} {
		var asked int64
		f := newFixture(t, t.TempDir())
		f.options.Room, f.options.MakeRoom = room, func(bytes int64) { asked += bytes }
		f.reopen()
		f.Add(largeInterval(stacks))
		f.grow(3)
		data, err := os.ReadFile(f.glob("5m_*")[0])
		f.must(err)
		merged, err := export.Read(bytes.NewReader(data))
		f.must(err)
		if isLimited := room != 0; totalOf(merged) != stacks+2 || len(merged.Samples) < stacks != isLimited || asked > 0 != isLimited {
			t.Errorf("room %d: %d samples in %d stacks, and %d bytes asked for", room, totalOf(merged), len(merged.Samples), asked)
		}
	}
}

func TestLittleRoomCoarsensAnswersAndIsAskedFor(t *testing.T) {
	const stacks = 5000
	f := newFixture(t, t.TempDir())
	f.Add(largeInterval(stacks))
	f.must(f.Finish())
	var asked int64
	f.options.MakeRoom = func(bytes int64) { asked += bytes }
	for _, room := range []int64{0, 6 << 20} {
		f.options.Room = room
		f.reopen()
		sum, err := f.Query(t.Context(), Query{From: at(0), To: at(1)})
		f.must(err)
		total := totalOf(sum)
		if isLimited := room != 0; total != stacks || len(sum.Samples) < stacks != isLimited || asked > 0 != isLimited {
			t.Errorf("room %d: %d samples in %d stacks, and %d bytes asked for", room, total, len(sum.Samples), asked)
		}
	}
}
