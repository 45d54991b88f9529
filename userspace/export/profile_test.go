package export

import (
	"bytes"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

// shop is a small profile with one of everything.
func shop() *stack.Profile {
	program := &stack.Object{Path: "/usr/bin/shop", BuildID: "aa11", Start: 0x1000, Limit: 0x9000, Offset: 0x1000}
	library := &stack.Object{Path: "/usr/lib/libfoo.so", BuildID: "bb22", Start: 0x1000, Limit: 0x4000}
	main := &stack.Location{Object: program, Address: 0x1104, FunctionStart: 0x1100, FunctionEnd: 0x1180,
		Lines: []stack.Line{{Function: "main", SystemName: "main", File: "shop.cc", Line: 90, Column: 3, StartLine: 88}}}
	add := &stack.Location{Object: program, Address: 0x1210, Lines: []stack.Line{
		{Function: "shop::Till<int>::add", SystemName: "_ZN4shop4TillIiE3addEi", File: "till.h", Line: 12, Column: 7, StartLine: 11},
		{Function: "bill", File: "shop.cc", Line: 54, Column: 3, StartLine: 50}}}
	unnamed := &stack.Location{Object: library, Address: 0x1a4c, FunctionStart: 0x1a40, FunctionEnd: 0x1b00}
	kernel := &stack.Location{Kind: stack.Kernel, Address: 0xffffffff81000010, Lines: []stack.Line{{Function: "do_syscall_64"}}}
	insert := &stack.Location{Kind: stack.Haskell, Object: program, Address: 0x3000, Approximate: true,
		Lines: []stack.Line{{Function: "Data.Map.Internal.insert", Package: "containers-0.6.4"}}}
	run := &stack.Location{Kind: stack.Go, Object: program, Address: 0x4000, Lines: []stack.Line{{Function: "main.run", File: "main.go", Line: 7}}}
	labels := map[string]string{"unit": "shop.service", "process": "other"}
	return &stack.Profile{
		Types: []stack.SampleType{{Event: "cpu-clock", Unit: "samples", Period: 2 * time.Millisecond}, {Event: "off-cpu", Unit: "nanoseconds"}},
		Start: time.Unix(1_700_000_000, 5), Duration: 10 * time.Second, Notes: []string{"3 samples were lost."},
		Samples: []stack.Sample{
			{Stack: []*stack.Location{add, main}, Values: []int64{50, 0}, Process: "shop", PID: 7, Labels: labels},
			{Stack: []*stack.Location{add, main}, Values: []int64{10, 0}, Process: "shop", PID: 8},
			{Stack: []*stack.Location{kernel, unnamed, main}, Values: []int64{20, 3e9}, Process: "shop", PID: 7, Labels: labels},
			{Stack: []*stack.Location{stack.NewMarker("GC"), insert, stack.TooDeep.Marker()}, Values: []int64{15, 0}, Process: "shop"},
			{Stack: []*stack.Location{run}, Values: []int64{5, 1e9}, Process: "mill", PID: 9, Thread: "worker", TID: 11},
		},
	}
}

func written(t testing.TB, format Format, p *stack.Profile, options Options) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := Write(&out, format, p, options); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func read(t testing.TB, data []byte) *stack.Profile {
	t.Helper()
	p, err := Read(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func requireFolded(t testing.TB, p *stack.Profile, options Options, want string) {
	t.Helper()
	if got := string(written(t, Folded, p, options)); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

const shopFolded = `mill/worker-11;main.run 5
shop;[incomplete: too deep];Data.Map.Internal.insert~;[GC] 15
shop;main;bill;shop::Till<int>::add 60
shop;main;libfoo.so+0x1a40;do_syscall_64_[k] 20
`

var onCPU = Options{Event: "cpu-clock"}
