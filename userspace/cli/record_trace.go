package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/stack"
)

// traceFlags are record's --trace and --json.
type traceFlags struct {
	format string
	json   bool
	stdout *bufio.Writer
	// signals is set before the recording starts.
	signals chan<- os.Signal
}

func (t *traceFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.format, "trace", "", "print each event as it happens, in `FORMAT` text or json")
	cmd.Flags().Lookup("trace").NoOptDefVal = "text"
	cmd.Flags().BoolVar(&t.json, "json", false, "the same as --trace=json")
}

// prepare has the events printed, if that was asked for. A trace writes a file only if -o names one.
func (t *traceFlags) prepare(cmd *cobra.Command, options *collector.Options, out *outputs) error {
	write := writeTextEvent
	switch {
	case t.json || t.format == "json":
		write = writeJSONEvent
	case t.format == "":
		return nil
	case t.format != "text":
		return fmt.Errorf("--trace takes text or json, not %q", t.format)
	}
	if !cmd.Flags().Changed("output") {
		out.paths = nil
	}
	t.stdout = bufio.NewWriterSize(os.Stdout, 64<<10)
	options.Trace = func(events []collector.Event) {
		for i := range events {
			write(t.stdout, &events[i])
		}
		// The writer keeps its error for finish. Where SIGPIPE is ignored, only the error says that the reader is gone.
		if errors.Is(t.stdout.Flush(), syscall.EPIPE) {
			select {
			case t.signals <- syscall.SIGPIPE:
			default:
			}
		}
	}
	return nil
}

// prints reports whether a trace was asked for. It is known after prepare.
func (t *traceFlags) prints() bool { return t.stdout != nil }

// notify has the recording end when the trace's reader does, as with "| head".
func (t *traceFlags) notify(signals chan<- os.Signal) {
	if t.prints() {
		t.signals = signals
		notify(signals, syscall.SIGPIPE)
	}
}

func (t *traceFlags) finish() error {
	if !t.prints() {
		return nil
	}
	if err := t.stdout.Flush(); err != nil && !errors.Is(err, syscall.EPIPE) {
		return fmt.Errorf("print the trace: %w", err)
	}
	return nil
}

type tracedFrame struct {
	Function string `json:"function"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Object   string `json:"object,omitempty"`
	Inlined  bool   `json:"inlined,omitempty"`
}

type tracedWaker struct {
	Time    time.Time     `json:"time"`
	Process string        `json:"process"`
	PID     int           `json:"pid"`
	Thread  string        `json:"thread"`
	TID     int           `json:"tid"`
	Stack   []tracedFrame `json:"stack"`
}

func tracedFrames(locations []*stack.Location) []tracedFrame {
	frames := make([]tracedFrame, 0, len(locations))
	for _, location := range locations {
		for i := range location.Depth() {
			frame := tracedFrame{Function: location.Name(i), Inlined: i+1 < location.Depth()}
			if i < len(location.Lines) {
				frame.File, frame.Line = location.Lines[i].File, location.Lines[i].Line
			}
			if location.Object != nil {
				frame.Object = location.Object.Path
			}
			frames = append(frames, frame)
		}
	}
	return frames
}

// The writers leave errors to the flush that follows.

func writeTextEvent(w *bufio.Writer, event *collector.Event) {
	unit := " " + event.Type.Unit
	if event.Type.Unit == "count" {
		unit = ""
	}
	_, _ = fmt.Fprintf(w, "%s %s %d/%d (%s) %s: %d%s\n", event.Time.Format("15:04:05.000000"), printable.String(event.Process),
		event.PID, event.TID, printable.String(event.Thread), printable.String(event.Type.Event), event.Value, unit)
	writeTextFrames(w, event.Stack)
	if by := event.Waker; by != nil {
		queued := event.Time.Add(time.Duration(event.Value)).Sub(by.Time)
		_, _ = fmt.Fprintf(w, "  woken at %s by %s", by.Time.Format("15:04:05.000000"), printable.String(by.Process))
		if by.PID != 0 {
			_, _ = fmt.Fprintf(w, " %d/%d (%s)", by.PID, by.TID, printable.String(by.Thread))
		}
		_, _ = fmt.Fprintf(w, ", then %d nanoseconds on the run queue\n", queued)
		writeTextFrames(w, by.Stack)
	}
	_ = w.WriteByte('\n')
}

func writeTextFrames(w *bufio.Writer, locations []*stack.Location) {
	for _, frame := range tracedFrames(locations) {
		_, _ = w.WriteString("\t" + printable.String(frame.Function))
		if frame.File != "" {
			_, _ = fmt.Fprintf(w, " at %s:%d", printable.String(frame.File), frame.Line)
		}
		_ = w.WriteByte('\n')
	}
}

// writeJSONEvent puts the time first, which is how export.Read finds the line among a command's own.
func writeJSONEvent(w *bufio.Writer, event *collector.Event) {
	var waker *tracedWaker
	if by := event.Waker; by != nil {
		waker = &tracedWaker{by.Time, by.Process, by.PID, by.Thread, by.TID, tracedFrames(by.Stack)}
	}
	encoder := printable.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(struct {
		Time    time.Time     `json:"time"`
		Event   string        `json:"event"`
		Value   int64         `json:"value"`
		Unit    string        `json:"unit"`
		Process string        `json:"process"`
		PID     int           `json:"pid"`
		Thread  string        `json:"thread"`
		TID     int           `json:"tid"`
		CPU     int           `json:"cpu"`
		Stack   []tracedFrame `json:"stack"`

		Period    time.Duration     `json:"period_ns,omitempty"`
		OffCPU    bool              `json:"off_cpu,omitempty"`
		Context   map[string]string `json:"context,omitempty"`
		Preempted bool              `json:"preempted,omitempty"`
		Waker     *tracedWaker      `json:"waker,omitempty"`
	}{
		event.Time, event.Type.Event, event.Value, event.Type.Unit, event.Process, event.PID, event.Thread, event.TID, event.CPU,
		tracedFrames(event.Stack), event.Type.Period, event.OffCPU, event.Context, event.Preempted, waker,
	})
}
