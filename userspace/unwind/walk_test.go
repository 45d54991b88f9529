package unwind_test

import (
	"slices"
	"testing"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

type words = []uint64

// context returns a ucontext, as far as its rip.
func context(pc, sp uint64) words { return append(make(words, 20), sp, pc) }

const contextWords = 22

func TestKindsOfFrame(t *testing.T) {
	s := framesScene(t)
	at := s.labels
	leaf, start, plain, framed, sigreturn := at["leaf"], at["in_start"], at["in_plain"], at["in_framed"], at["sigreturn"]
	indirect := at["in_indirect"]
	type set = map[stack.Register]uint64
	for name, c := range map[string]struct {
		pc             uint64
		registers      set
		stack, callers words
		copied         bool
		incomplete     stack.Reason
	}{
		"standard":           {pc: leaf, stack: words{plain, 0, start}, callers: words{plain, start}},
		"CFA in rbp":         {pc: leaf, registers: set{stack.RBP: slot(2)}, stack: words{framed, 0, 0, start}, callers: words{framed, start}},
		"CFA in a saved rbx": {pc: plain, stack: words{slot(3), at["in_by_rbx"], 0, start}, callers: words{at["in_by_rbx"], start}},
		"CFA in memory":      {pc: at["by_memory"], stack: words{0, slot(3), 0, start}, callers: words{start}},
		"ends in a call":     {pc: leaf, stack: words{at["in_ends_in_call"], plain, 0, 0, start}, callers: words{at["in_ends_in_call"], start}},
		"vfork":              {pc: at["at_vfork"], registers: set{stack.RDI: plain}, stack: words{0, start}, callers: words{plain, start}},
		"saved below the copy": {
			pc: at["at_popped"], registers: set{stack.RBX: slot(1)}, copied: true,
			stack: words{at["in_by_rbx"], start}, callers: words{at["in_by_rbx"], start},
		},
		"wrong CFI":           {pc: at["at_second_epilogue"], stack: words{start}, callers: words{start}},
		"no CFI":              {pc: leaf, stack: words{at["in_bare"], plain, 0, 0, start}, callers: words{at["in_bare"], start}},
		"no CFI, and a throw": {pc: leaf, registers: set{stack.RBP: slot(2)}, copied: true, stack: words{at["in_throws"], 0, 0, start}, callers: words{at["in_throws"], start}},
		"parent of a thread":  {pc: at["at_cloned"], stack: words{start}, callers: words{start}},
		"new thread":          {pc: at["at_cloned"], registers: set{stack.RAX: 0}, stack: words{start}},
		"call to nowhere":     {pc: 0, stack: words{indirect, 0, start}, callers: words{indirect, start}},
		"stack made by hand":  {pc: plain, registers: set{stack.RBP: 0}, stack: words{0, 0}},
		"signal": {
			pc: leaf, stack: slices.Concat(words{sigreturn}, context(leaf, slot(1+contextWords)), words{start}),
			callers: words{sigreturn, leaf, start},
		},

		"JIT":                 {pc: jitBody, registers: set{stack.RBP: slot(1)}, stack: words{0, slot(3), jitBody, 0, start}, callers: words{jitBody, start}},
		"JIT entry":           {pc: jitEntry, registers: set{stack.RBP: slot(1)}, stack: words{framed, 0, start}, callers: words{framed, start}},
		"JIT after the push":  {pc: jitPushed, registers: set{stack.RBP: slot(2)}, stack: words{slot(2), framed, 0, start}, callers: words{framed, start}},
		"JIT return":          {pc: jitReturn, registers: set{stack.RBP: slot(1)}, stack: words{framed, 0, start}, callers: words{framed, start}},
		"JIT with no frame":   {pc: jitBody, stack: words{indirect, 0, start}, callers: words{indirect, start}},
		"JIT, stale caller":   {pc: jitBody, stack: words{indirect, 0, 7}, incomplete: stack.NoUnwindInfo},
		"JIT, direct call":    {pc: jitBody, stack: words{plain, 0, start}, incomplete: stack.NoUnwindInfo},
		"JIT, caller no call": {pc: jitBody, registers: set{stack.RBP: slot(0)}, stack: words{0, at["at_popped"], start}, incomplete: stack.NoUnwindInfo},

		"return into data":   {pc: leaf, stack: words{plain, 0, slot(0)}, callers: words{plain}, incomplete: stack.BadReturnAddress},
		"zero alone":         {pc: plain, stack: words{0, 0}, incomplete: stack.BadReturnAddress},
		"stack ends":         {pc: leaf, stack: words{plain}, callers: words{plain}, incomplete: stack.StackUnreadable},
		"copy ends":          {pc: leaf, stack: words{plain}, callers: words{plain}, copied: true, incomplete: stack.StackCopyEnded},
		"unreadable file":    {pc: leaf, stack: words{unreadableBase + 9}, callers: words{unreadableBase + 9}, incomplete: stack.FileUnreadable},
		"endless expression": {pc: at["endless_expression"], incomplete: stack.BadUnwindInfo},
		"circle of rbp": {
			pc: framed, registers: set{stack.RBP: slot(0)}, stack: words{slot(0), framed},
			callers: words{framed}, incomplete: stack.BadUnwindInfo,
		},
		"circle through a call": {
			pc: leaf, stack: append(words{sigreturn}, context(0, slot(0))...),
			callers: words{sigreturn, 0}, incomplete: stack.NoUnwindInfo,
		},
		"circle of signals": {pc: sigreturn, stack: context(sigreturn, slot(0)), incomplete: stack.NoUnwindInfo},
	} {
		t.Run(name, func(t *testing.T) {
			s := *s
			s.stop(c.pc, c.stack...)
			for register, value := range c.registers {
				s.registers.Set(register, value)
			}
			if c.copied {
				s.outside = unwind.ErrNotCopied
			}
			backtrace := s.walk(unwind.Options{})
			if got := addresses(backtrace)[1:]; !slices.Equal(got, c.callers) || backtrace.Incomplete != c.incomplete {
				t.Errorf("got %#x %q, want %#x %q", got, backtrace.Incomplete, c.callers, c.incomplete)
			}
		})
	}
}

func TestCallersKnowOnlyWhatCallsPreserve(t *testing.T) {
	s := framesScene(t)
	s.stop(s.labels["in_plain"], 42, s.labels["in_start"])
	frames := s.walk(unwind.Options{}).Frames
	caller := frames[1]
	if rbx, _ := caller.Registers.Get(stack.RBX); rbx != 42 || caller.SP != frames[0].CFA || caller.PCFrom.Address != slot(1) {
		t.Errorf("got %+v", caller)
	}
	if _, known := caller.Registers.Get(stack.RAX); known {
		t.Error("the caller's rax is said to be known")
	}
}

func TestOptions(t *testing.T) {
	s := framesScene(t)
	s.stop(s.labels["in_ends_in_call"], 0, 0, 0, s.labels["in_bare"], 0, 0, 0, s.labels["in_start"])
	var derived []string
	whole := s.walk(unwind.Options{FromCall: true, Derived: func(site uint64, _ unwind.Mapping, rule unwindtables.Rule) {
		if site == s.labels["in_bare"]-1 {
			derived = append(derived, rule.String())
		}
	}})
	if len(whole.Frames) != 3 || whole.Incomplete != "" || !slices.Equal(derived, []string{"standard cfa=rsp+32"}) {
		t.Errorf("got %#x %q, and the rules %q", addresses(whole), whole.Incomplete, derived)
	}
	for limit, want := range map[int]stack.Reason{2: stack.TooDeep, 3: ""} {
		if got := s.walk(unwind.Options{FromCall: true, MaxFrames: limit}); len(got.Frames) != limit || got.Incomplete != want {
			t.Errorf("limit %d: got %d frames, %q", limit, len(got.Frames), got.Incomplete)
		}
	}
	if got := unwind.Walk(stack.Registers{}, s, unwind.Options{}); len(got.Frames) != 0 || got.Incomplete == "" {
		t.Errorf("with no registers, got %+v", got)
	}
}

// recurse fills the stack with frames, every tenth of them under a signal if asked.
func (s *scene) recurse(depth int, signals bool) {
	var stack words
	for i := range depth {
		if stack = append(stack, 0, s.labels["in_plain"]); signals && i%10 == 0 {
			stack[len(stack)-1] = s.labels["sigreturn"]
			stack = append(stack, context(s.labels["in_plain"], slot(len(stack)+contextWords))...)
		}
	}
	s.stop(s.labels["in_plain"], append(stack, 0, s.labels["in_start"])...)
}

func TestAllocations(t *testing.T) {
	s := framesScene(t)
	// A trampoline with no CFI is first tried as Haskell code, which costs two.
	for signals, most := range map[bool]float64{false: 1, true: 250} {
		s.recurse(1000, signals)
		options := unwind.Options{Cache: new(unwind.Cache)}
		allocations := testing.AllocsPerRun(5, func() { options.Frames = s.walk(options).Frames })
		if len(options.Frames) < 1000 || allocations > most {
			t.Errorf("signals %v: %v allocations for %d frames", signals, allocations, len(options.Frames))
		}
	}
}

func BenchmarkWalk(b *testing.B) {
	s := framesScene(b)
	for name, signals := range map[string]bool{"calls": false, "signals": true} {
		b.Run(name, func(b *testing.B) {
			s.recurse(100, signals)
			options := unwind.Options{Cache: new(unwind.Cache)}
			b.ReportAllocs()
			for b.Loop() {
				options.Frames = s.walk(options).Frames
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(options.Frames)), "ns/frame")
		})
	}
}
