package unwind_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

var (
	points = flag.Int("points", 120, "random points at which to stop each program and compare with eu-stack")
	seed   = flag.Uint64("seed", 1, "seed of the times between those points")
)

func realPrograms(t *testing.T) map[string][]string {
	source := filepath.Join(t.TempDir(), "source.cc")
	if err := os.WriteFile(source, []byte("#include <regex>\nstd::regex r(\"a*\");\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cc1plus, _ := testkit.Run(t, "g++", "-print-prog-name=cc1plus")
	preprocessed := testkit.Build(t, "source.ii", "g++", "-E", source)
	const script = "import json, re, time, zlib\nwhile 1: zlib.compress(json.dumps(sorted(re.findall('.', str(time.time())))).encode())"
	return map[string][]string{
		"python":  {"/usr/bin/python3", "-c", script},
		"openssl": {"openssl", "speed", "-seconds", "1", "-bytes", "512", "sha1", "sha512", "rsa2048", "ecdhp256"},
		"xz":      {"xz", "-T2", "-1", "-c", "/dev/urandom"},
		"gcc":     {strings.TrimSpace(cc1plus), "-quiet", "-O2", "-fpreprocessed", preprocessed, "-o", os.DevNull},
		"clang":   {"clang-16", "-fsyntax-only", source},
		"signals": {"bash", "-c", "trap 'x=$((x+1))' USR1; while :; do kill -USR1 $$; [[ $x =~ (1.*)+2 ]]; done"},
	}
}

func TestFramesEqualEuStacks(t *testing.T) {
	testkit.Need(t, "eu-stack")
	for name, command := range realPrograms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			child, random := newTracee(t), rand.New(rand.NewPCG(*seed, 0))
			var total tally
			child.start(false, command...)
			for stops := 0; stops < *points; {
				// Mostly short runs, which also land in the loader, and some long ones to make headway.
				time.Sleep(time.Duration(random.ExpFloat64() * random.ExpFloat64() * float64(4*time.Millisecond)))
				if !child.stop() {
					child.start(false, command...)
					continue
				}
				child.compareWithEuStack(&total)
				child.check(unix.Kill(child.pid(), unix.SIGCONT))
				stops++
			}
			t.Logf("%+v", total)
			if total.Compared < total.Stacks/2 || total.Complete < total.Stacks*95/100 {
				t.Errorf("too few stacks are compared or complete: %+v", total)
			}
		})
	}
}

type tally struct{ Stacks, Complete, Compared, Frames int }

// stop stops every thread, and returns false if the process has ended.
func (c *tracee) stop() bool {
	c.check(unix.Kill(c.pid(), unix.SIGSTOP))
	c.mappings = nil
	return c.wait(c.pid()).Stopped()
}

// backtraces walks each thread of a process that is stopped, and leaves it so.
func (c *tracee) backtraces() map[int]stack.Backtrace {
	threads, err := proc.Threads(c.pid())
	c.check(err)
	all := map[int]stack.Backtrace{}
	for _, tid := range threads {
		if unix.PtraceSeize(tid) != nil {
			continue // it was exiting
		}
		if c.wait(tid).Stopped() {
			all[tid] = c.backtrace(tid)
			c.check(unix.PtraceDetach(tid))
		}
	}
	return all
}

func (c *tracee) compareWithEuStack(total *tally) {
	ours, theirs := c.backtraces(), c.euStack()
	for tid, backtrace := range ours {
		total.Stacks++
		if backtrace.Incomplete == "" {
			total.Complete++
		} else {
			c.t.Logf("%s: %s", backtrace.Incomplete, c.places(addresses(backtrace)))
		}
		want := theirs[tid]
		// In code without CFI eu-stack follows rbp unchecked, and may skip frames or stop without a word.
		guessed := slices.ContainsFunc(backtrace.Frames, func(f stack.Frame) bool {
			return f.Method == stack.ByInstructions || f.Method == stack.ByFramePointer
		})
		got := addresses(backtrace)
		equal := backtrace.Incomplete == "" && slices.Equal(got, want)
		if want == nil || guessed && !equal && backtrace.Incomplete == "" {
			continue
		}
		total.Compared++
		total.Frames += len(want)
		if !equal {
			c.t.Errorf("got %s %s\nwant %s", c.places(got), backtrace.Incomplete, c.places(want))
		}
	}
}

// euStack returns the addresses of each thread that eu-stack walks to the end.
func (c *tracee) euStack() map[int][]uint64 {
	var out, errs bytes.Buffer
	cmd := testkit.Command(c.t, "eu-stack", "-q", "-n", "0", "--debuginfo-path=/nonexistent", "-p", strconv.Itoa(c.pid()))
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, &out, &errs
	_ = cmd.Run() // it fails if any one thread does
	threads, tid := map[int][]uint64{}, 0
	for line := range strings.Lines(out.String()) {
		var number int
		var pc uint64
		if _, err := fmt.Sscanf(line, "#%d %v", &number, &pc); err != nil {
			_, _ = fmt.Sscanf(line, "TID %d:", &tid)
		} else if !strings.Contains(errs.String(), fmt.Sprintf("tid %d", tid)) {
			threads[tid] = append(threads[tid], pc)
		}
	}
	return threads
}

// places spells addresses as files and offsets.
func (c *tracee) places(pcs []uint64) (names []string) {
	for _, pc := range pcs {
		if m := proc.Find(c.mappings, pc); m != nil {
			names = append(names, fmt.Sprintf("%s+%#x", filepath.Base(m.Path), pc-m.Start+m.Offset))
		} else {
			names = append(names, fmt.Sprintf("%#x", pc))
		}
	}
	return names
}
