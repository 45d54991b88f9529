package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/internal/testkit/stored"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

func init() {
	benchmarks["agent-day"] = func(s *session) { s.queryDay() }
	benchmarks["agent-day-deferred"] = func(s *session) { s.queryDay(nameWhenRead) }
}

// queryDay has an agent merge a day's history, and times queries over all of it.
func (s *session) queryDay(flags ...string) {
	directory := filepath.Join(s.path("day"), "v1")
	now, random, stacks := time.Now(), rand.New(rand.NewPCG(1, 2)), s.realStacks(directory, flags)
	var intervals, samples int
	for start := now.Add(-24 * time.Hour).Truncate(time.Hour); start.Add(agentInterval).Before(now); {
		// Only the ends of the day are read from fine files, so the hours between need no parts. Five minutes' stacks
		// already fill a merged file.
		length := time.Hour
		if age := now.Sub(start); age < 10*time.Minute {
			length = agentInterval
		} else if age < 2*time.Hour || age > 24*time.Hour || start.Unix()%3600 != 0 {
			length = 5 * time.Minute
		}
		profile := simulate(stacks, random, 2*19*int(min(length, 5*time.Minute).Seconds()))
		profile.Start, profile.Duration = start, length
		intervals, samples, start = intervals+1, samples+len(profile.Samples), start.Add(length)
		check(stored.Interval(s.path("day"), intervals, profile))
	}
	a := s.startAgent(s.path("day"), flags...)
	defer a.stop(syscall.SIGTERM)
	lastHour := fmt.Sprintf("%s/1h_*-%d.pb.gz", directory, now.Add(-10*time.Minute).Truncate(time.Hour).UnixMilli())
	awaitMerges := func() {
		for deadline := time.Now().Add(10 * time.Minute); len(must(filepath.Glob(lastHour))) == 0; {
			if time.Sleep(time.Second); time.Now().After(deadline) {
				check(errors.New("the agent does not merge the day"))
			}
		}
	}
	awaitMerges()
	hours := must(filepath.Glob(directory + "/1h_*"))
	fmt.Printf("  %d samples in %d intervals; an hour's file has %.2f MB\n", samples, intervals, float64(must(os.Stat(hours[len(hours)/2])).Size())/megabyte)
	routes := []string{"/api/v1/profile?format=pprof", "/api/v1/profile?format=folded", "/page/graph?", "/page/timeline?"}
	for _, route := range routes {
		var seconds []float64
		var size int
		before := a.metrics()["cpu_seconds_total"]
		for range s.runs {
			start := time.Now()
			size = len(a.get(route + "&from=-1d"))
			seconds = append(seconds, time.Since(start).Seconds())
		}
		fmt.Printf("  %s over the day: %.2f s (%.2f to %.2f), %.2f s of CPU, an answer of %.1f MB\n", route, median(seconds),
			slices.Min(seconds), slices.Max(seconds), (a.metrics()["cpu_seconds_total"]-before)/float64(s.runs), float64(size)/megabyte)
	}
	query := func(from string) func() float64 {
		return func() float64 {
			start := time.Now()
			a.get("/api/v1/profile?format=pprof&from=" + from)
			return time.Since(start).Seconds()
		}
	}
	s.compare("a query over the day", "s", "over an hour", query("-1d"), query("-1h"))
	memory := a.look()
	fmt.Printf("  resident memory plus maps: at most %.1f MB, and %.1f MB afterwards\n", memory.peak, memory.total())

	a.stop(syscall.SIGTERM)
	check(os.Remove(must(filepath.Glob(lastHour))[0]))
	for _, loop := range s.mixedNode() {
		check(loop.Start())
		defer endGroup(loop)
	}
	limited := s.startAgent(s.path("day"), append(flags, "--memory-limit", "64M")...)
	defer limited.stop(syscall.SIGTERM)
	merging := limited.peakDuring(awaitMerges)
	answering := limited.peakDuring(func() {
		for _, route := range routes {
			limited.get(route + "&from=-1d")
		}
	})
	fmt.Printf("  --memory-limit 64M on the mixed node: at most %.1f MB until an hour is merged, and %.1f MB in the queries\n", merging, answering)
}

// realStacks returns a few seconds of a busy node as its agent stores them, and puts any excerpts in a directory.
func (s *session) realStacks(directory string, flags []string) *stack.Profile {
	defer s.busyNode(0)()
	a := s.startAgent(s.path("history"), append(flags, "-F", "999", "--interval", "1s")...)
	time.Sleep(12 * time.Second) // the first intervals have no excerpts
	a.stop(syscall.SIGTERM)
	sum := new(stack.Profile)
	for _, path := range slices.Backward(must(filepath.Glob(s.path("history") + "/v1/interval_*"))) {
		if interval := must(export.Read(bytes.NewReader(must(os.ReadFile(path))))); len(sum.Samples) < 8000 {
			isOwn := func(sample stack.Sample) bool { return sample.Process == filepath.Base(s.stackweave) }
			sum.Types, sum.Samples = interval.Types[:1], append(sum.Samples, slices.DeleteFunc(interval.Samples, isOwn)...)
		}
	}
	check(os.MkdirAll(directory, 0o700))
	for _, excerpts := range must(filepath.Glob(s.path("history") + "/v1/excerpts")) {
		check(os.Rename(excerpts, filepath.Join(directory, "excerpts")))
	}
	return sum
}

// simulate draws samples from a profile. Half of them get another's innermost frames, so that new stacks never run out.
func simulate(source *stack.Profile, random *rand.Rand, samples int) *stack.Profile {
	profile := &stack.Profile{Types: source.Types, Samples: make([]stack.Sample, samples)}
	for i := range profile.Samples {
		sample, other := source.Samples[random.IntN(len(source.Samples))], source.Samples[random.IntN(len(source.Samples))]
		if swapped := min(len(sample.Stack)/2, len(other.Stack)/2, 1+random.IntN(6)); i%2 == 0 {
			sample.Stack = slices.Concat(other.Stack[:swapped], sample.Stack[swapped:])
		}
		sample.Values = []int64{1}
		profile.Samples[i] = sample
	}
	return profile
}
