package unwind_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

func TestEveryInstructionOfGo(t *testing.T) {
	const inMain = `^runtime.goexit;runtime.main;main.main`
	rooted := regexp.MustCompile(inMain + `|^(runtime.mcall|gogo|runtime.morestack)`)
	tedious := regexp.MustCompile(`^runtime.(pcvalue|funcMaxSPDelta|stackalloc|stackfree|adjustframe|tracebackPCs)$`)
	for _, release := range testkit.GoReleases {
		t.Run(release, func(t *testing.T) {
			child, seen, names := newTracee(t), testkit.Folded{}, namer{}
			child.start(true, testkit.BuildGo(t, release, "tour", "testdata/tour.go"))
			child.runToBreakpoint()
			child.freezeMonitor()
			child.stepToBreakpoint(func(backtrace stack.Backtrace, _ []uint64) bool {
				folded := names.fold(child, backtrace)
				if backtrace.Incomplete == "" && !rooted.MatchString(folded) {
					t.Fatalf("a wrong stack is called complete: %s", folded)
				}
				seen[folded]++
				return tedious.MatchString(folded[strings.LastIndexByte(folded, ';')+1:])
			})
			t.Logf("%d steps; incomplete:\n%s", seen.Total(), seen.Matching(`^\[`))
			seen.RequireShare(t, 0.995, rooted.String())
			const callback = inMain + `;main._Cfunc_cCalls;runtime.cgocall;runtime.asmcgocall;.*;crosscall2;runtime.cgocallback;.*;main.goCallback`
			for _, chain := range []string{
				inMain + `;time.Now;.*time.now;[^;]*(clock_gettime|vdso)`,
				inMain + `;runtime.Callers;runtime.callers;runtime.systemstack;runtime.callers.func1`,
				callback + `;main.grow;runtime.morestack;runtime.newstack;runtime.copystack`,
				inMain + `;syscall.Tgkill;.*;runtime.sigtramp;runtime.sigtrampgo`,
				inMain + `;main.fault;main.load;runtime.sigpanic;.*main.fault.func1`,
				`^runtime.mcall;runtime.gosched_m`,
			} {
				if seen.Matching(chain).Total() == 0 {
					t.Errorf("no stack matches %s", chain)
				}
			}
		})
	}
}

// freezeMonitor stops the runtime's first extra thread while it sleeps. It would preempt a goroutine that runs this
// slowly again and again, before it has made any headway.
func (c *tracee) freezeMonitor() {
	threads, err := proc.Threads(c.pid())
	c.check(err)
	monitor := threads[1]
	c.check(unix.PtraceSeize(monitor))
	for {
		c.check(unix.PtraceInterrupt(monitor))
		c.wait(monitor)
		var r unix.PtraceRegs
		if c.check(unix.PtraceGetRegs(monitor, &r)); r.Orig_rax == unix.SYS_NANOSLEEP || r.Orig_rax == unix.SYS_FUTEX {
			break
		}
		c.check(unix.PtraceCont(monitor, 0))
		time.Sleep(time.Millisecond)
	}
	c.t.Cleanup(func() { _ = unix.PtraceDetach(monitor) })
}

// namer holds the names at each site.
type namer map[uint64]*stack.Location

func (n namer) fold(child *tracee, backtrace stack.Backtrace) string {
	var names []string
	for _, frame := range backtrace.Frames {
		site := frame.Site()
		if m := proc.Find(child.mappings, site); n[site] == nil {
			n[site] = child.symbols(m).Locate(site - m.Start + m.Offset)
		}
		for i := range n[site].Depth() {
			names = append(names, strings.TrimSuffix(n[site].Name(i), ".abi0"))
		}
	}
	if backtrace.Incomplete != "" {
		names = append(names, backtrace.Incomplete.Marker().Name(0))
	}
	slices.Reverse(names)
	return strings.Join(names, ";")
}

func (c *tracee) symbols(m *proc.Mapping) *symbolize.File {
	if c.names[m.Path] == nil {
		r, size := c.open(m)
		file, err := symbolize.Open(r, size, m.Path, symbolize.Options{})
		c.check(err)
		c.t.Cleanup(file.Close)
		c.names[m.Path] = file
	}
	return c.names[m.Path]
}
