package export

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// traceLineStart relies on record to print the time first.
const traceLineStart = `{"time":"`

// traceLine is a line of "record --trace=json".
type traceLine struct {
	tracedThread
	aboutEvent
	Value     int64             `json:"value"`
	OffCPU    bool              `json:"off_cpu"`
	Preempted bool              `json:"preempted"`
	Context   map[string]string `json:"context"`
	Waker     *tracedThread     `json:"waker"`
}

// tracedThread is where a thread was at a time.
type tracedThread struct {
	fileThread
	Time  time.Time `json:"time"`
	Stack []struct {
		Function, File, Object string
		Line                   int
	} `json:"stack"`
}

// readTrace skips the lines that are no events, since a recorded command prints to the same place.
func (f *timelineFile) readTrace(in io.Reader) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxValueBytes)
	skipped := 0
	for number := 1; lines.Scan(); number++ {
		var line traceLine
		// The command may have left its own line open.
		at := bytes.Index(lines.Bytes(), []byte(traceLineStart))
		if at < 0 || json.Unmarshal(lines.Bytes()[at:], &line) != nil || line.Event == "" || line.Unit == "" || line.Stack == nil {
			skipped++
		} else if err := f.addTraced(&line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if skipped > 0 {
		f.about.Notes = append(f.about.Notes, fmt.Sprintf("Lines that are no events were skipped: %d.", skipped))
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line of more than %d MiB", maxValueBytes>>20)
	}
	return lines.Err()
}

func (f *timelineFile) addTraced(line *traceLine) (err error) {
	if len(f.types) == 0 {
		f.about.Start = line.Time
	}
	m := stack.Moment{Time: line.Time.Sub(f.about.Start), Value: line.Value}
	if m.Type, err = f.typeOf(line.aboutEvent); err != nil {
		return err
	}
	m.State, m.Context = stack.StateOf(f.types[m.Type], line.OffCPU, line.Preempted), f.Context(line.Context)
	if m.Thread, m.Stack, err = f.traced(&line.tracedThread); err == nil && line.Waker != nil {
		m.Queued = line.Time.Add(time.Duration(line.Value)).Sub(line.Waker.Time)
		m.Waker, m.WakerStack, err = f.traced(line.Waker)
	}
	if err != nil {
		return err
	}
	return f.add(m)
}

func (f *timelineFile) traced(t *tracedThread) (thread, frames int32, err error) {
	f.buffer = f.buffer[:0]
	for _, frame := range t.Stack {
		location, err := f.location(timeline.Frame{Name: frame.Function, File: frame.File, Object: frame.Object, Line: frame.Line})
		if err != nil {
			return 0, 0, err
		}
		f.buffer = append(f.buffer, location)
	}
	return f.Thread(stack.Thread(t.fileThread)), f.Stack(f.buffer), nil
}
