package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"strconv"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/stack"
)

// These records are the format of "dump --json", which docs/dump.md describes. jsonStream adds the long lists.

type processRecord struct {
	PID    int           `json:"pid"`
	Name   string        `json:"name"`
	Pause  float64       `json:"pause_ms,omitempty"`
	Signal *signalRecord `json:"signal,omitempty"`
	Notes  []string      `json:"notes,omitempty"`
}

type signalRecord struct {
	Name          string  `json:"name"`
	Number        int     `json:"number"`
	Thread        int     `json:"thread"`
	Cause         string  `json:"cause,omitempty"`
	Address       hexWord `json:"address,omitempty"`
	StackOverflow bool    `json:"stack_overflow,omitempty"`
	Sender        int     `json:"sender,omitempty"`
}

type threadRecord struct {
	TID        int          `json:"tid"`
	Name       string       `json:"name"`
	State      string       `json:"state,omitempty"`
	Complete   bool         `json:"complete"`
	Incomplete stack.Reason `json:"incomplete,omitempty"`
	Remark     string       `json:"remark,omitempty"`
}

type frameRecord struct {
	Index  int           `json:"index"`
	Thread int           `json:"thread"`
	PC     hexWord       `json:"pc"`
	SP     hexWord       `json:"sp,omitempty"`
	FP     hexWord       `json:"fp,omitempty"`
	CFA    hexWord       `json:"cfa,omitempty"`
	PCFrom *originRecord `json:"pc_from,omitempty"`
	SPFrom *originRecord `json:"sp_from,omitempty"`
	FPFrom *originRecord `json:"fp_from,omitempty"`

	Object     string  `json:"object,omitempty"`
	BuildID    string  `json:"build_id,omitempty"`
	Offset     hexWord `json:"offset,omitempty"`
	FileOffset hexWord `json:"file_offset,omitempty"`

	Function      string  `json:"function"`
	SystemName    string  `json:"system_name,omitempty"`
	Package       string  `json:"package,omitempty"`
	FunctionStart hexWord `json:"function_start,omitempty"`
	FunctionEnd   hexWord `json:"function_end,omitempty"`
	FunctionLine  int     `json:"function_line,omitempty"`
	File          string  `json:"file,omitempty"`
	Line          int     `json:"line,omitempty"`
	Column        int     `json:"column,omitempty"`

	Method   stack.Method `json:"method,omitempty"`
	Runtime  string       `json:"runtime,omitempty"`
	Inlined  bool         `json:"inlined"`
	Top      bool         `json:"top"`
	Bottom   bool         `json:"bottom"`
	Complete bool         `json:"complete"`
	Signal   bool         `json:"signal"`

	STG       *stgRecord `json:"stg,omitempty"`
	Collector bool       `json:"gc,omitempty"`

	Registers map[string]hexWord `json:"registers,omitempty"`
	Returns   []stack.Variable   `json:"returns,omitempty"`
	Args      []stack.Variable   `json:"args,omitempty"`
	Locals    []stack.Variable   `json:"locals,omitempty"`
}

type originRecord struct {
	Register string  `json:"register,omitempty"`
	Address  hexWord `json:"address,omitempty"`
}

type nodeRecord struct {
	Function   string           `json:"function,omitempty"`
	File       string           `json:"file,omitempty"`
	Line       int              `json:"line,omitempty"`
	Object     string           `json:"object,omitempty"`
	Offset     hexWord          `json:"offset,omitempty"`
	PC         hexWord          `json:"pc,omitempty"`
	Count      int              `json:"count"`
	Incomplete stack.Reason     `json:"incomplete,omitempty"`
	Threads    []threadIDRecord `json:"threads,omitempty"`
}

type threadIDRecord struct {
	PID  int    `json:"pid"`
	TID  int    `json:"tid"`
	Name string `json:"name"`
}

// hexWord is a string, since many readers of JSON round numbers to 53 bits. It is empty if unknown.
type hexWord string

func hexOf(word uint64) hexWord { return hexWord("0x" + strconv.FormatUint(word, 16)) }

// jsonStream writes a document piece by piece, since the records of a stack that overflowed would fill a gigabyte.
type jsonStream struct {
	out    *bufio.Writer
	buffer bytes.Buffer
	err    error
}

// text leaves errors to the final Flush.
func (j *jsonStream) text(text string) { _, _ = j.out.WriteString(text) }

// open writes a record that has a member, but for its closing brace.
func (j *jsonStream) open(record any) {
	j.buffer.Reset()
	encoder := printable.NewEncoder(&j.buffer)
	encoder.SetEscapeHTML(false)
	j.err = cmp.Or(j.err, encoder.Encode(record))
	_, _ = j.out.Write(bytes.TrimSuffix(j.buffer.Bytes(), []byte("}\n")))
}

// list writes a member whose items each leave a record open.
func (j *jsonStream) list(start string, count int, item func(i int)) {
	j.text(start + ":[")
	for i := range count {
		if i > 0 {
			j.text(",")
		}
		item(i)
		j.text("}")
	}
	j.text("]")
}

func printDumpJSON(out *bufio.Writer, processes []*inspect.Process, tree *stack.CallTree, mergeBy string) error {
	j := &jsonStream{out: out}
	j.list(`{"processes"`, len(processes), func(i int) {
		threads := processes[i].Threads
		j.open(newProcessRecord(processes[i]))
		j.haskell(processes[i].Haskell)
		j.goroutines(processes[i])
		j.list(`,"threads"`, len(threads), func(i int) { j.thread(&threads[i]) })
	})
	if tree != nil {
		j.text(`,"tree":`)
		j.node(tree, mergeBy)
		j.text("}")
	}
	j.text("}\n")
	return j.err
}

func (j *jsonStream) thread(t *inspect.Thread) {
	j.open(threadRecord{t.ID, t.Name, t.State, t.Incomplete == "", t.Incomplete, t.Remark})
	j.frames(&t.Backtrace, t.ID)
}

func (j *jsonStream) frames(backtrace *stack.Backtrace, thread int) {
	calls := backtrace.Calls()
	j.list(`,"frames"`, len(calls), func(i int) {
		frame := newFrameRecord(calls, i, backtrace, thread)
		frame.addContents(calls[i])
		j.open(&frame)
	})
}

func (j *jsonStream) node(node *stack.CallTree, mergeBy string) {
	// Only a fork recurses, or a stack that overflowed would be as deep here.
	depth := 0
	for ; len(node.Children) == 1; node, depth = node.Children[0], depth+1 {
		j.open(newNodeRecord(node, mergeBy))
		j.text(`,"children":[`)
	}
	j.open(newNodeRecord(node, mergeBy))
	j.list(`,"children"`, len(node.Children), func(i int) { j.node(node.Children[i], mergeBy) })
	for range depth {
		j.text("}]")
	}
}

func newProcessRecord(p *inspect.Process) processRecord {
	r := processRecord{PID: p.PID, Name: p.Name, Pause: milliseconds(p.Pause), Notes: p.Notes}
	if s := p.Signal; s != nil {
		r.Signal = &signalRecord{Name: signalName(s), Number: int(s.Number), Thread: s.Thread, Cause: s.Cause, StackOverflow: s.StackOverflow, Sender: s.Sender}
		if s.Fault {
			r.Signal.Address = hexOf(s.Address)
		}
	}
	return r
}

func newFrameRecord(calls []stack.Call, i int, backtrace *stack.Backtrace, thread int) frameRecord {
	call, last := calls[i], &backtrace.Frames[len(backtrace.Frames)-1]
	line, location := call.Line(), call.Location
	r := frameRecord{
		Index: i, Thread: thread, PC: hexOf(call.PC),
		PCFrom: newOriginRecord(call.PCFrom), SPFrom: newOriginRecord(call.SPFrom), FPFrom: newOriginRecord(call.FPFrom),
		Function: call.Name(), SystemName: line.SystemName, FunctionLine: line.StartLine,
		File: line.File, Line: line.Line, Column: line.Column,
		Package: line.Package, STG: newSTGRecord(call.Frame), Collector: isCollector(call),
		Method: call.Method, Runtime: call.Runtime, Inlined: call.Inlined(), Signal: call.Signal,
		Top: i == 0, Bottom: i == len(calls)-1 && backtrace.Incomplete == "", Complete: call.Frame != last || backtrace.Incomplete == "",
	}
	if call.SP != 0 {
		r.SP = hexOf(call.SP)
	}
	if _, known := call.Registers.Get(stack.RBP); known {
		r.FP = hexOf(call.FP)
	}
	if call.CFA != 0 {
		r.CFA = hexOf(call.CFA)
	}
	if object := location.Object; object != nil {
		r.Object, r.BuildID = object.Path, object.BuildID
		r.Offset, r.FileOffset = hexOf(statedPC(call)), hexOf(statedPC(call)-object.Start+object.Offset)
	}
	if bias := call.Site() - location.Address; location.FunctionEnd != 0 {
		r.FunctionStart, r.FunctionEnd = hexOf(location.FunctionStart+bias), hexOf(location.FunctionEnd+bias)
	}
	return r
}

func (r *frameRecord) addContents(call stack.Call) {
	r.Registers = map[string]hexWord{}
	for register := range stack.RIP + 1 {
		if value, known := call.Registers.Get(register); known {
			r.Registers[register.String()] = hexOf(value)
		}
	}
	for _, v := range call.Variables() {
		switch v.Role {
		case stack.ReturnValue:
			r.Returns = append(r.Returns, v)
		case stack.Parameter:
			r.Args = append(r.Args, v)
		case stack.Local:
			r.Locals = append(r.Locals, v)
		}
	}
}

func newOriginRecord(origin stack.Origin) *originRecord {
	switch {
	case origin.InRegister:
		return &originRecord{Register: origin.Register.String()}
	case origin.Address != 0:
		return &originRecord{Address: hexOf(origin.Address)}
	}
	return nil
}

// String is what -v prints after the value.
func (o *originRecord) String() string {
	switch {
	case o == nil:
		return ""
	case o.Register != "":
		return " (in register " + o.Register + ")"
	}
	return " (at address " + string(o.Address) + ")"
}

// newNodeRecord keeps only what all the calls that were merged have in common.
func newNodeRecord(node *stack.CallTree, mergeBy string) *nodeRecord {
	r := &nodeRecord{Count: node.Count, Incomplete: node.Incomplete}
	if call := node.Call; call.Frame != nil {
		r.Function = call.Name()
		if mergeBy != "function" {
			r.File, r.Line = call.Line().File, call.Line().Line
		}
		if object := call.Location.Object; object != nil && (mergeBy == "offset" || mergeBy == "address") {
			r.Object, r.Offset = object.Path, hexOf(statedPC(call))
		}
		if mergeBy == "address" && call.Location.Kind != stack.Marker {
			r.PC = hexOf(call.PC)
		}
	}
	for _, thread := range node.Threads {
		r.Threads = append(r.Threads, threadIDRecord(thread))
	}
	return r
}
