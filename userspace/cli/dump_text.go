package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/internal/fold"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/stack"
)

// detailIndent sets what belongs to a frame off from the frames.
const detailIndent = "      "

// dumpText prints processes for people.
type dumpText struct {
	out                *bufio.Writer
	verbose, arguments bool
	// all turns off the grouping of threads and the folding of repeats.
	all bool
	// sites has the text of each call that has been printed without arguments. Most are on many stacks.
	sites map[callSite]string
}

// callSite is all that the text of a call depends on, but for its arguments.
type callSite struct {
	location      *stack.Location
	index         int
	pc            uint64
	exact, signal bool
}

// line prints one line, whatever the names in it hold. The final Flush reports an error.
func (t dumpText) line(format string, args ...any) {
	_, _ = t.out.WriteString(printable.String(fmt.Sprintf(format, args...)))
	_ = t.out.WriteByte('\n')
}

func printDumpNotes(processes []*inspect.Process) {
	for _, p := range processes {
		for _, note := range p.Notes {
			fmt.Fprintf(os.Stderr, "stackweave: process %d: %s\n", p.PID, printable.String(note))
		}
	}
}

func (t dumpText) processes(processes []*inspect.Process) {
	for i, p := range processes {
		if i > 0 {
			t.line("")
		}
		t.heading(p)
		// The thread that took the signal comes first.
		for _, signalled := range []bool{true, false} {
			for j := range p.Threads {
				if thread := &p.Threads[j]; signalled == (p.Signal != nil && p.Signal.Thread == thread.ID) {
					t.thread(thread, signalled)
					t.hostedCostCentres(p.Haskell, thread.ID)
				}
			}
		}
		t.haskellThreads(p.Haskell)
		t.goroutines(p)
	}
}

func (t dumpText) heading(p *inspect.Process) {
	pause := ""
	if p.Pause > 0 {
		pause = fmt.Sprintf(", paused for %.2f ms", milliseconds(p.Pause))
	}
	t.line("process %s: %s%s", idAndName(p.PID, p.Name), threadCount(len(p.Threads)), pause)
	s := p.Signal
	if s == nil {
		return
	}
	text := fmt.Sprintf("signal %s (%s) in thread %d", signalName(s), s.Number, s.Thread)
	if s.Fault {
		text += fmt.Sprintf(", fault address %#x", s.Address)
	}
	if s.Sender != 0 {
		text += fmt.Sprintf(", sent by process %d", s.Sender)
	}
	if s.StackOverflow {
		text += ": stack overflow"
	} else if s.Cause != "" {
		text += ": " + s.Cause
	}
	t.line("%s", text)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func signalName(s *inspect.Signal) string {
	return cmp.Or(unix.SignalName(s.Number), "SIG"+strconv.Itoa(int(s.Number)))
}

func idAndName(id int, name string) string {
	if name == "" {
		return strconv.Itoa(id)
	}
	return fmt.Sprintf("%d (%s)", id, name)
}

func threadCount(n int) string {
	if n == 1 {
		return "1 thread"
	}
	return strconv.Itoa(n) + " threads"
}

func (t dumpText) thread(thread *inspect.Thread, signalled bool) {
	state := thread.State
	if signalled {
		state = "took the signal"
	}
	if thread.Remark != "" {
		state = strings.TrimPrefix(state+", "+thread.Remark, ", ")
	}
	t.line("")
	t.line("%s", strings.TrimSuffix("thread "+idAndName(thread.ID, thread.Name)+": "+state, ": "))
	t.backtrace(&thread.Backtrace, thread.ID)
}

func (t dumpText) backtrace(backtrace *stack.Backtrace, thread int) {
	calls := backtrace.Calls()
	var repeats []fold.Repeat
	if !t.all {
		repeats = fold.Frames(backtrace.Frames, haskell.IsLink)
	}
	for i := 0; i < len(calls); i++ {
		if len(repeats) > 0 && calls[i].Frame == &backtrace.Frames[repeats[0].Start] {
			// One more round follows a repeat, so there is a next call.
			i, repeats = t.repeat(i, backtrace.Frames, repeats[0]), repeats[1:]
		}
		call := calls[i]
		t.call(i, call)
		if t.verbose {
			t.details(newFrameRecord(calls, i, backtrace, thread))
		}
		t.variables(detailIndent, call)
		if isCollector(call) {
			t.line("[GC]")
		}
	}
	if backtrace.Incomplete != "" {
		t.line("%s", backtrace.Incomplete.Marker().Name(0))
	}
}

// call prints the line of a call.
func (t dumpText) call(number int, call stack.Call) {
	site, arguments := callSite{call.Location, call.Index, call.PC, call.Exact, call.Signal}, t.argumentList(call)
	text, known := t.sites[site]
	if !known || arguments != "" {
		text = printable.String(fmt.Sprintf(" %#012x  %s%s%s", call.PC, call.Name(), arguments, callPlace(call)))
	}
	if !known && arguments == "" {
		t.sites[site] = text
	}
	line := strconv.AppendInt(append(t.out.AvailableBuffer(), '#'), int64(number), 10)
	if number < 10 {
		line = append(line, ' ')
	}
	_, _ = t.out.Write(append(append(line, text...), '\n'))
}

// repeat prints the line that stands for the calls from number first on, and returns the number of the next call.
func (t dumpText) repeat(first int, frames []stack.Frame, r fold.Repeat) (next int) {
	next, repeated := first, 0
	for i := r.Start; i < r.End; i++ {
		if next += frames[i].Location.Depth(); !haskell.IsLink(&frames[i]) {
			repeated += frames[i].Location.Depth()
		}
	}
	t.line("[#%d to #%d: %s]", first, next-1, repetition(repeated/r.Times, r.Times))
	return next
}

func repetition(period, times int) string {
	if period == 1 {
		return fmt.Sprintf("the frame above, %d more times", times)
	}
	return fmt.Sprintf("the %d frames above, %d more times", period, times)
}

// listed is how many threads or variables one line names.
const listed = 10

// list joins the names of the first items, or of all.
func (t dumpText) list(count int, name func(i int) string) string {
	var names []string
	for i := range count {
		if i == listed && !t.all {
			return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), count-listed)
		}
		names = append(names, name(i))
	}
	return strings.Join(names, ", ")
}

// distinct returns the items' numbers in order, each once.
func distinct[T any](items []T, number func(T) uint64) (numbers []uint64) {
	for _, item := range items {
		if n := number(item); len(numbers) == 0 || n != numbers[len(numbers)-1] {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func (t dumpText) argumentList(call stack.Call) string {
	if !t.arguments || call.Variables() == nil {
		return ""
	}
	var list []string
	for _, v := range call.Variables() {
		if v.Kind == stack.VariadicValue {
			list = append(list, "...")
		} else if v.Role == stack.Parameter {
			list = append(list, strings.TrimPrefix(v.Name+"="+v.Text, "="))
		}
	}
	return " (" + strings.Join(list, ", ") + ")"
}

// callPlace says where a call is in the source and in its file, and what is unusual about it.
func callPlace(call stack.Call) string {
	text := sourcePlace(call.Line(), true)
	if object := call.Location.Object; object != nil {
		text += fmt.Sprintf("  %s+%#x", path.Base(object.Path), statedPC(call))
	}
	if call.Inlined() {
		text += "  [inlined]"
	} else if call.Signal {
		text += "  [signal handler called]"
	}
	return text
}

func sourcePlace(line stack.Line, withColumn bool) string {
	if line.File == "" {
		return ""
	}
	text := " at " + path.Base(line.File)
	if line.Line > 0 {
		text += ":" + strconv.Itoa(line.Line)
		if line.Column > 0 && withColumn {
			text += ":" + strconv.Itoa(line.Column)
		}
	}
	return text
}

// statedPC is the frame's PC as its file states it.
func statedPC(call stack.Call) uint64 { return call.Location.Address + call.PC - call.Site() }

func (t dumpText) details(r frameRecord) {
	t.line("%spc %s%s, sp %s%s, fp %s%s, cfa %s", detailIndent, r.PC, r.PCFrom, cmp.Or(r.SP, "unknown"), r.SPFrom,
		cmp.Or(r.FP, "unknown"), r.FPFrom, cmp.Or(r.CFA, "unknown"))
	t.stgDetails(r.STG)
	function := "function " + r.Function
	if r.SystemName != "" && r.SystemName != r.Function {
		function += " (" + r.SystemName + ")"
	}
	if r.Package != "" {
		function += ", package " + r.Package
	}
	if r.FunctionEnd != "" && !r.Inlined {
		function += fmt.Sprintf(", %s-%s", r.FunctionStart, r.FunctionEnd)
	}
	if r.FunctionLine > 0 {
		function += fmt.Sprintf(", defined at line %d", r.FunctionLine)
	}
	t.line("%s%s", detailIndent, function)
	if r.File != "" {
		t.line("%ssource %s, line %d, column %d", detailIndent, r.File, r.Line, r.Column)
	}
	if r.Object != "" {
		t.line("%sobject %s, offset %s, file offset %s, build id %s", detailIndent, r.Object, r.Offset, r.FileOffset, cmp.Or(r.BuildID, "none"))
	}
	stepped := "not stepped"
	if r.Method != "" {
		stepped = "stepped by " + string(r.Method)
	}
	t.line("%sthread %d, %s%s%s%s%s", detailIndent, r.Thread, stepped, trait(r.Top, "top frame"), trait(r.Bottom, "bottom frame"),
		trait(r.Complete, "complete"), trait(r.Signal, "not made by a call"))
}

func trait(holds bool, name string) string {
	if holds {
		return ", " + name
	}
	return ""
}

func (t dumpText) variables(indent string, call stack.Call) {
	for _, v := range call.Variables() {
		switch {
		case !t.verbose && v.Role == stack.Local:
			t.line("%s%s=%s", indent, v.Name, v.Text)
		case !t.verbose:
		case v.Role == stack.ReturnValue:
			t.line("%sreturn value: %s, %s, size %d", indent, v.Type, v.Kind, v.Size)
		case v.Kind == stack.VariadicValue:
			t.line("%s%s ...", indent, v.Role)
		default:
			t.line("%s%s %s=%s: %s, %s, size %d, %s%s%s%s%s", indent, v.Role, v.Name, v.Text, v.Type, v.Kind, v.Size, v.State,
				trait(v.Const, "const"), trait(v.Static, "static"), trait(v.Global, "global"), trait(v.Line > 0, "line "+strconv.Itoa(v.Line)))
		}
	}
}
