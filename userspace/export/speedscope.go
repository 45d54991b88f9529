package export

import (
	"bufio"
	"cmp"
	"strconv"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

type speedscopeFile struct {
	Schema   string `json:"$schema"`
	Name     string `json:"name"`
	Exporter string `json:"exporter"`
	Active   int    `json:"activeProfileIndex"`
	Shared   struct {
		Frames []speedscopeFrame `json:"frames"`
	} `json:"shared"`
}

type speedscopeFrame struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

type speedscopeProfile struct {
	Type    string  `json:"type"`
	Name    string  `json:"name"`
	Unit    string  `json:"unit"`
	Start   int64   `json:"startValue"`
	End     int64   `json:"endValue"`
	Weights []int64 `json:"weights"`
}

// writeSpeedscope writes one sampled profile for each event.
func writeSpeedscope(w *bufio.Writer, p *stack.Profile, options Options) error {
	t, err := stacktable.New(p, stacktable.Options{})
	if err != nil {
		return err
	}
	file := speedscopeFile{
		Schema: "https://www.speedscope.app/file-format-schema.json", Exporter: "stackweave",
		Name: cmp.Or(options.Title, "Stackweave"), Active: stacktable.Column(p, options.Event),
	}
	file.Shared.Frames = make([]speedscopeFrame, len(t.Frames))
	for i, frame := range t.Frames {
		file.Shared.Frames[i] = speedscopeFrame{frame.Name, frame.File, frame.Line}
	}
	if err := openObject(w, file, "profiles"); err != nil {
		return err
	}
	for column := range t.Types {
		if column > 0 {
			_ = w.WriteByte(',')
		}
		if err := writeSpeedscopeProfile(w, t, column); err != nil {
			return err
		}
	}
	_, err = w.WriteString("]}\n")
	return err
}

func writeSpeedscopeProfile(w *bufio.Writer, t *stacktable.Table, column int) error {
	profile := speedscopeProfile{Type: "sampled", Name: t.Types[column].Event, Unit: t.Types[column].Unit, Weights: []int64{}}
	if profile.Unit != "nanoseconds" && profile.Unit != "bytes" {
		profile.Unit = "none"
	}
	for _, row := range t.Rows {
		if value := row.Values[column]; value > 0 {
			profile.Weights, profile.End = append(profile.Weights, value), profile.End+value
		}
	}
	if err := openObject(w, profile, "samples"); err != nil {
		return err
	}
	var text []byte
	for _, row := range t.Rows {
		if row.Values[column] <= 0 {
			continue
		}
		text = append(text, '[')
		for _, id := range row.Frames {
			text = append(strconv.AppendInt(text, int64(id), 10), ',')
		}
		text[len(text)-1] = ']' // a row has at least one frame
		_, _ = w.Write(text)
		text = append(text[:0], ',')
	}
	_, err := w.WriteString("]}")
	return err
}

// openObject writes an object's fields and starts one more, an array that is too large to marshal in memory.
func openObject(w *bufio.Writer, fields any, array string) error {
	text, err := printable.Marshal(fields)
	if err == nil {
		_, err = w.Write(append(text[:len(text)-1], `,"`+array+`":[`...))
	}
	return err
}
