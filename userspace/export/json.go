package export

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/stackweave/stackweave/internal/printable"
)

// JSON that is too large to hold is written and read a piece at a time.

// jsonWriter leaves errors to the flush that follows.
type jsonWriter struct {
	*bufio.Writer
	// fresh says that no comma is due.
	fresh bool
}

// open starts an object or an array with some text, which may follow an element.
func (w *jsonWriter) open(text string) {
	w.item("%s", text)
	w.fresh = true
}

func (w *jsonWriter) close(text string) {
	_, _ = w.WriteString(text)
	w.fresh = false
}

// item writes an element or a field.
func (w *jsonWriter) item(format string, args ...any) {
	if !w.fresh {
		_ = w.WriteByte(',')
	}
	_, _ = fmt.Fprintf(w, format, args...)
	w.fresh = false
}

// column writes a field that is an array. Each value must print as JSON.
func column[T any](w *jsonWriter, name string, length int, value func(int) T) {
	w.open(`"` + name + `":[`)
	for i := range length {
		w.item("%v", value(i))
	}
	w.close("]")
}

// marshal takes only values that cannot fail.
func marshal(value any) string {
	text, _ := printable.Marshal(value)
	return string(text)
}

// decimal spells a time that is not negative in a unit that is a power of ten, to the nanosecond.
func decimal(t, unit time.Duration) string {
	text := strconv.AppendInt(nil, int64(t/unit), 10)
	if t%unit != 0 {
		point := len(text)
		text = strconv.AppendInt(text, int64(unit+t%unit), 10)
		text[point] = '.'
	}
	return string(text)
}

// maxValueBytes bounds what is decoded at once, which may take many times its size.
const maxValueBytes = 8 << 20

type jsonReader struct {
	decoder *json.Decoder
	window  *limitedReader
}

func newJSONReader(r io.Reader) jsonReader {
	window := &limitedReader{Reader: r, limit: maxValueBytes}
	return jsonReader{json.NewDecoder(window), window}
}

// value decodes the next value whole.
func (r jsonReader) value(into any) error {
	r.window.read = 0
	return r.explain(r.decoder.Decode(into))
}

func (r jsonReader) token() (json.Token, error) {
	r.window.read = 0
	token, err := r.decoder.Token()
	return token, r.explain(err)
}

func (r jsonReader) explain(err error) error {
	switch {
	case r.window.read > maxValueBytes:
		return fmt.Errorf("a JSON value of more than %d MiB", maxValueBytes>>20)
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}

// each calls read for each element of an array, or with '{' for each field of an object.
func (r jsonReader) each(opening json.Delim, read func() error) error {
	if token, err := r.token(); err != nil {
		return err
	} else if token != opening {
		return fmt.Errorf("no %v before byte %d", opening, r.decoder.InputOffset())
	}
	for r.decoder.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := r.token()
	return err
}

// fields says how to read the fields of an object. Others are skipped.
type fields map[string]func() error

func (r jsonReader) object(known fields) error {
	return r.each('{', func() error {
		token, err := r.token()
		if key, _ := token.(string); err == nil && known[key] != nil {
			if err = known[key](); err != nil {
				err = fmt.Errorf("%s: %w", key, err)
			}
		} else if err == nil {
			err = r.skip()
		}
		return err
	})
}

func (r jsonReader) skip() error {
	const maxNesting = 100
	for depth := 0; depth < maxNesting; {
		token, err := r.token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if err != nil || depth == 0 {
			return err
		}
	}
	return errors.New("the JSON is nested too deeply")
}

// elements returns a reader of an array, which gives each element to use.
func elements[T any](r jsonReader, use func(T) error) func() error {
	count := 0
	return func() error {
		return r.each('[', func() error {
			var element T
			if count++; count > maxEntries {
				return checkCount("entries", count)
			}
			if err := r.value(&element); err != nil {
				return err
			}
			return use(element)
		})
	}
}

// appendTo returns a reader of an array of things that have one size.
func appendTo[T any](r jsonReader, list *[]T) func() error {
	return elements(r, func(element T) error {
		*list = append(*list, element)
		return nil
	})
}
