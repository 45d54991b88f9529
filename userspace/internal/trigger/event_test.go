package trigger

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/stack"
)

func parse(t *testing.T, spelling string, settings Settings) *Event {
	t.Helper()
	events, err := Parse([]string{spelling}, settings)
	if err != nil {
		t.Fatal(err)
	}
	return events[0]
}

func TestRatesDecideUnits(t *testing.T) {
	for _, c := range []struct {
		spelling     string
		settings     Settings
		unit         string
		period       time.Duration
		every, worth uint64
	}{
		{"cpu-clock", Settings{}, "samples", time.Second / DefaultFrequency, 1, 1},
		{"cpu-clock", Settings{DefaultFrequency: 20}, "samples", 50 * time.Millisecond, 1, 1},
		{"cpu-clock", Settings{Period: 2e6}, "samples", 2 * time.Millisecond, 1, 1},
		{"cpu-clock,page-faults", Settings{Period: 1}, "samples", time.Second / DefaultFrequency, 1, 1},
		{"cpu-clock/freq=250/", Settings{Frequency: 10}, "samples", 4 * time.Millisecond, 1, 1},
		{"page-faults", Settings{DefaultFrequency: 19}, "count", 0, 1, 1},
		{"faults:u", Settings{Period: 10, Frequency: 99}, "count", 0, 10, 1},
		{"page-faults", Settings{Frequency: 99}, "samples", 0, 1, 1},
		{"cycles", Settings{}, "samples", 0, 1, 1},
		{"cycles", Settings{Period: 1e6}, "count", 0, 1, 1e6},
		{"sched:sched_switch", Settings{Frequency: 99}, "count", 0, 1, 1},
		{"mem:0x1000/8:w", Settings{Frequency: 99}, "count", 0, 1, 1},
		{"uprobe:libc:malloc", Settings{Weight: "arg1"}, "bytes", 0, 1, 1},
		{"kprobe:schedule_timeout", Settings{Weight: "arg1:count", Period: 3}, "count", 0, 3, 1},
		{"off-cpu", Settings{Period: 5}, "nanoseconds", 0, 1, 1},
		{"wall", Settings{Frequency: 1000}, "nanoseconds", 0, 1, 1e6},
	} {
		e := parse(t, c.spelling, c.settings)
		name, _, _ := strings.Cut(c.spelling, ",")
		if want := (stack.SampleType{Event: name, Unit: c.unit, Period: c.period}); e.Type != want || e.Every != c.every || e.Worth != c.worth {
			t.Errorf("%s with %+v: got %+v, every %d, worth %d", c.spelling, c.settings, e.Type, e.Every, e.Worth)
		}
	}
}

func TestListsSplitOnlyBetweenEvents(t *testing.T) {
	want := []string{"cs", "cpu/event=1,umask=2/u", "uprobe:/a/b:f<int, char>::g(int, int)", "mem:0x10/8:w", "wall"}
	if got := splitLists([]string{"{" + strings.Join(want, ",") + "}"}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// usePMU describes a processor as an Intel kernel's sysfs does, with one of AMD's split fields.
func usePMU(t *testing.T) {
	machine := pmuRoot
	pmuRoot = t.TempDir()
	t.Cleanup(func() { pmuRoot = machine })
	for name, text := range map[string]string{
		"type": "4", "format/event": "config:0-7,32-35", "format/umask": "config:8-15", "format/edge": "config:18",
		"format/ldlat": "config1:0-15", "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3",
	} {
		path := filepath.Join(pmuRoot, "cpu", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCountersAreEncodedAsInThePerfManual(t *testing.T) {
	usePMU(t)
	const userOnly, kernelOnly = unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv, unix.PerfBitExcludeUser | unix.PerfBitExcludeHv
	for spelling, want := range map[string]counter{
		"cycles:u":                        {pmu: 0, bits: userOnly},
		"cache-misses:kpp":                {pmu: 0, configs: [3]uint64{3}, bits: kernelOnly | unix.PerfBitPreciseIPBit2},
		"L1-dcache-load-misses":           {pmu: 3, configs: [3]uint64{0x10000}},
		"dtlb-stores":                     {pmu: 3, configs: [3]uint64{0x103}},
		"r01c2":                           {pmu: 4, configs: [3]uint64{0x1c2}},
		"cpu/event=0x1c2,umask=4,edge/u":  {pmu: 4, configs: [3]uint64{0x1000404c2}, bits: userOnly},
		"cpu/mem-loads,ldlat=30,freq=10/": {pmu: 4, configs: [3]uint64{0x1cd, 30}, frequency: 10},
		"mem-loads":                       {pmu: 4, configs: [3]uint64{0x1cd, 3}},
		"mem:0x404028/8:w":                {pmu: 5, configs: [3]uint64{0, 0x404028, 8}, access: 2},
	} {
		if got, err := parseOne(spelling); err != nil || got.Kind != Sampled || got.counter != want {
			t.Errorf("%s: got %+v, %v; want %+v", spelling, got, err, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	usePMU(t)
	for _, c := range [][3]string{
		{"page-fualts", "", "did you mean page-faults"},
		{"offcpu", "", "did you mean off-cpu"},
		{"aloc", "", "did you mean alloc"},
		{"cycels:u", "", "did you mean cycles"},
		{"cycles:z", "", `unknown modifier "z"`},
		{"cpu/evnt=1/", "", "did you mean event"},
		{"cpu/umask=0x100/", "", "has 8 bits"},
		{"gpu/event=1/", "", "no PMU named gpu"},
		{"mem:0x1001/8:w", "", "not a multiple"},
		{"mem:0x1000/3", "", "1, 2, 4 or 8"},
		{"mem:0x1000:r", "", "w, rw or x"},
		{"uprobe:malloc", "", "uprobe:PATH:SYMBOL"},
		{"usdt:libc:setjmp", "", "usdt:PATH:PROVIDER:NAME"},
		{"kretprobe:vfs_read", "", "use kprobe:vfs_read"},
		{"cpu-clock/freq=900000000/", "", "perf_event_max_sample_rate"},
		{"uprobe:libc:malloc", "arg0", "from arg1"},
		{"cpu-clock", "arg1", "needs an event with arguments"},
		{"", "", "no such event"},
	} {
		if _, err := Parse([]string{c[0]}, Settings{Weight: c[1]}); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v, want %q", c[0], err, c[2])
		}
	}
}

func TestCPUListWithGaps(t *testing.T) {
	if got, err := parseRanges("0-2,5,13-15"); err != nil || !slices.Equal(got, []int{0, 1, 2, 5, 13, 14, 15}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "3-1", "0,,2", "a", "0-99999999"} {
		if got, err := parseRanges(bad); err == nil {
			t.Errorf("%q gave %v", bad, got)
		}
	}
}

func TestStaticProbeOperands(t *testing.T) {
	distance := func(name string) (int64, bool) { return 0x2000, name == "total" }
	for text, want := range map[string]*argument{
		"8@%rdi":               {base: rdi, index: noRegister, size: 8},
		"-4@%r12d":             {base: r12, index: noRegister, size: 4, signed: true},
		"-4@$-5":               {base: noRegister, index: noRegister, size: 4, signed: true, offset: -5},
		"2@-20(%rbp)":          {base: rbp, index: noRegister, size: 2, offset: -20, inMemory: true},
		"8@16(%rax,%rdx,8)":    {base: rax, index: rdx, scale: 3, size: 8, offset: 16, inMemory: true},
		"8@8+total(%rip)":      {base: rip, index: noRegister, size: 8, offset: 0x2008, inMemory: true},
		"8@missing(%rip)":      nil,
		"8f@%xmm0":             nil,
		"1@%ah":                nil,
		"8@$0x100000000":       nil,
		"8@%fs:counter@tpoff":  nil,
		"8@total(%rax,%rdx,8)": nil,
	} {
		got, err := parseOperand(text, distance)
		if (err != nil) != (want == nil) || want != nil && got != *want {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestAbsoluteSymbolIsNotCalledMissing(t *testing.T) {
	_, err := parseOperand("8@table(,%rdx,8)", func(string) (int64, bool) { return 0x2000, true })
	if err == nil || !strings.Contains(err.Error(), "relative to rip") {
		t.Errorf("got %v", err)
	}
}

func TestShortLibraryNames(t *testing.T) {
	for file, want := range map[string]bool{
		"/usr/lib/libc.so.6": true, "/lib/libc-2.31.so": true, "/lib/ld-musl-x86_64.so.1": true,
		"/usr/lib/libcrypto.so.3": false, "/usr/lib/libc-client.so": false, "/usr/lib/libc.a": false,
	} {
		if isLibraryNamed(file, "libc") != want {
			t.Errorf("%s is libc: want %t", file, want)
		}
	}
}

func FuzzStaticProbes(f *testing.F) {
	f.Add([]byte("\x08\x00\x00\x00\x28\x00\x00\x00\x03\x00\x00\x00stapsdt\x00" + strings.Repeat("\x01", 24) + "a\x00b\x00-4@8(%rbp)\x00\x00"))
	f.Fuzz(func(t *testing.T, notes []byte) {
		for _, probe := range parseStaticProbes(notes, 0x1000) {
			for _, text := range probe.arguments {
				a, err := parseOperand(text, func(string) (int64, bool) { return 1, true })
				if err == nil && (a.base > rsp && a.base != noRegister || a.index > rsp && a.index != noRegister || a.scale > 3 || a.size > 8) {
					t.Errorf("%q gives %+v, which does not fit a cookie", text, a)
				}
			}
		}
	})
}
