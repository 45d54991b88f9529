package export

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// readFirefox reads what writeFirefox wrote, with its fields in that order.
func (f *timelineFile) readFirefox(in io.Reader) error {
	r := newJSONReader(in)
	checkVersion := func() error {
		var version int
		if err := r.value(&version); err != nil || version == firefoxVersion {
			return err
		}
		return errors.New("the Firefox Profiler has rewritten this file: give the one that Stackweave wrote")
	}
	return r.object(fields{
		"meta": func() error {
			return r.object(fields{"stackweave": func() error { return f.readAbout(r) }, "preprocessedProfileVersion": checkVersion})
		},
		"shared":  func() error { return f.readFirefoxTables(r) },
		"threads": func() error { return r.each('[', func() error { return f.readFirefoxThread(r) }) },
	})
}

// index is a number in a column, or negative for null.
type index int32

func (i *index) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		*i = -1
		return nil
	}
	number, err := strconv.ParseInt(string(text), 10, 32)
	if *i = index(number); err != nil {
		return errors.New("an index is no whole number of 32 bits")
	}
	return nil
}

func (f *timelineFile) readFirefoxTables(r jsonReader) error {
	var frames, parents, functions, kinds, lines, names, objects, files, objectNames, fileNames []index
	var texts []string
	table := func(columns map[string]*[]index) func() error {
		known := fields{}
		for name, list := range columns {
			known[name] = appendTo(r, list)
		}
		return func() error { return r.object(known) }
	}
	type columns = map[string]*[]index
	err := r.object(fields{
		"stackTable":    table(columns{"frame": &frames, "prefix": &parents}),
		"frameTable":    table(columns{"func": &functions, "category": &kinds, "line": &lines}),
		"funcTable":     table(columns{"name": &names, "resource": &objects, "source": &files}),
		"resourceTable": table(columns{"name": &objectNames}),
		"sources":       table(columns{"filename": &fileNames}),
		"stringArray": elements(r, func(text string) error {
			texts = append(texts, text)
			return f.spendText(len(text))
		}),
	})
	within := func(i index, length int) bool {
		if int(i) >= length {
			err = cmp.Or(err, fmt.Errorf("index %d is past the end of its table", i))
		}
		return i >= 0 && int(i) < length
	}
	at := func(list []index, i index) index {
		if within(i, len(list)) {
			return list[i]
		}
		return -1
	}
	text := func(i index) string {
		if within(i, len(texts)) {
			return texts[i]
		}
		return ""
	}
	for i := 0; i < len(frames) && err == nil; i++ {
		function, kind := at(functions, frames[i]), at(kinds, frames[i])
		frame := timeline.Frame{
			Name: text(at(names, function)), Object: text(at(objectNames, at(objects, function))), File: text(at(fileNames, at(files, function))),
			Line: max(0, int(at(lines, frames[i]))), Kind: stack.Marker,
		}
		if kind >= 0 && int(kind) < len(kindNames) {
			frame.Kind = stack.Kind(kind)
		}
		// Looking a frame up takes time by the length of its names.
		if f.walked += (len(frame.Name) + len(frame.Object) + len(frame.File)) / 64; f.walked > maxFrames {
			return errors.New("the stacks' names are too long")
		}
		added := f.addNode(int(at(parents, index(i))), frame)
		err = cmp.Or(err, added)
	}
	return err
}

func (f *timelineFile) readFirefoxThread(r jsonReader) error {
	type payload struct {
		fileMoment
		State string `json:"state"`
		Cause struct {
			Stack *int `json:"stack"`
		} `json:"cause"`
	}
	var thread stack.Thread
	var times []float64
	readPID := func() (err error) {
		var text string
		if err = r.value(&text); err == nil {
			if thread.PID, err = strconv.Atoi(text); err != nil {
				return errors.New("not a number")
			}
		}
		return err
	}
	markers := fields{
		"startTime": appendTo(r, &times),
		"data": elements(r, func(p payload) error {
			if len(times) == 0 {
				return errors.New("a marker has no time")
			}
			at := times[0]
			if times = times[1:]; p.State == "" {
				return nil
			}
			return f.addMoment(at, time.Millisecond, p.State, thread, p.Cause.Stack, p.fileMoment)
		}),
	}
	return r.object(fields{
		"name": func() error { return r.value(&thread.Name) }, "processName": func() error { return r.value(&thread.Process) },
		"pid": readPID, "tid": func() error { return r.value(&thread.TID) },
		"markers": func() error { return r.object(markers) },
	})
}
