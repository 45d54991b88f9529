package filter

import (
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/userspace/stack"
)

func TestFilters(t *testing.T) {
	named := func(name string, kind stack.Kind) *stack.Location {
		return &stack.Location{Kind: kind, Lines: []stack.Line{{Function: name}}}
	}
	main, read, schedule := named("main", stack.Native), named("read", stack.Native), named("schedule", stack.Kernel)
	inlined := &stack.Location{Object: &stack.Object{Path: "/lib/libz.so"}, Lines: []stack.Line{{Function: "crc", File: "sum.c"}, {Function: "deflate"}}}
	p := &stack.Profile{Samples: []stack.Sample{
		{Process: "a", Stack: []*stack.Location{schedule, read, main}},
		{Process: "b", Stack: []*stack.Location{inlined, schedule, main}},
		{Process: "c", Stack: []*stack.Location{schedule}},
	}}
	for _, c := range []struct {
		focus, ignore string
		hideKernel    bool
		want          string
	}{
		{"", "", true, "a;main;read b;main;crc c"},
		{"^deflate$", "", false, "b;main;schedule_[k];crc"},
		{`sum\.c`, "", true, "b;main;crc"},
		{"main", "libz", false, "a;main;read;schedule_[k]"},
		{"^schedule$", "main", true, "c"},
		{"", `_\[k\]$`, false, ""},
		{"", "", false, "a;main;read;schedule_[k] b;main;schedule_[k];crc c;schedule_[k]"}, // the profile is as it was
	} {
		f, err := New(c.focus, c.ignore, c.hideKernel)
		if err != nil {
			t.Fatal(err)
		}
		var stacks []string
		for _, sample := range f.Apply(p).Samples {
			text := sample.Process
			for _, l := range slices.Backward(sample.Stack) {
				text += ";" + l.Name(0)
			}
			stacks = append(stacks, text)
		}
		if got := strings.Join(stacks, " "); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestCostlyExpressionsAreRefused(t *testing.T) {
	for _, expression := range []string{strings.Repeat("(.*){999}", 400), strings.Repeat("a", 9000), "(" + strings.Repeat("a", 99) + "){999}", "*a"} {
		if _, err := Compile(expression); err == nil {
			t.Errorf("%.20s was accepted", expression)
		}
	}
}
