package push

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/google/pprof/profile"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/stackweave/stackweave/userspace/internal/wire"
)

// arrival is one series as a server gets it.
type arrival struct {
	labels string
	*profile.Profile
	size int
}

// server takes Pyroscope's requests and those of Parca's gateway, and answers with the status that answer gives.
type server struct {
	*httptest.Server
	sync.Mutex
	answer   func(*http.Request) int
	accepted []arrival
}

func startServer(t *testing.T) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Lock()
		defer s.Unlock()
		if s.answer != nil {
			if status := s.answer(r); status != http.StatusOK {
				w.WriteHeader(status)
				return
			}
		}
		got, err := decodeSeries(r)
		if err != nil {
			t.Error(err)
		}
		s.accepted = append(s.accepted, got...)
	}))
	t.Cleanup(s.Close)
	return s
}

// findField returns a field of a message, or a zero one.
func findField(message []byte, number protowire.Number) wire.Field {
	var decoder wire.Decoder
	for field := range decoder.Fields(message) {
		if field.Number == number {
			return field
		}
	}
	return wire.Field{}
}

func decodeSeries(r *http.Request) (all []arrival, err error) {
	body, _ := io.ReadAll(r.Body)
	add := func(labels string, raw []byte) {
		unzipped, zipErr := gzip.NewReader(bytes.NewReader(raw))
		if err = errors.Join(err, zipErr); zipErr == nil {
			raw, _ = io.ReadAll(unzipped)
			parsed, parseErr := profile.ParseData(raw)
			all, err = append(all, arrival{labels, parsed, len(raw)}), errors.Join(err, parseErr)
		}
	}
	switch r.URL.Path + " " + r.Header.Get("Content-Type") {
	case "/push.v1.PusherService/Push application/proto":
		message, labels := findField(body, 1).Bytes, ""
		raw := findField(findField(message, 2).Bytes, 1).Bytes
		for ; message[0] == 1<<3|2; message = message[2+message[1]:] {
			labels += fmt.Sprintf("%s=%s ", findField(message[2:], 1).Bytes, findField(message[2:], 2).Bytes)
		}
		add(labels, raw)
	case "/api/profiles/writeraw application/json":
		var request struct {
			Series []struct {
				Labels  struct{ Labels []label }
				Samples [1]struct{ RawProfile []byte }
			}
		}
		err = json.Unmarshal(body, &request)
		for _, series := range request.Series {
			labels := ""
			for _, l := range series.Labels.Labels {
				labels += l.Name + "=" + l.Value + " "
			}
			add(labels, series.Samples[0].RawProfile)
		}
	default:
		err = fmt.Errorf("no route for %s", r.URL)
	}
	return all, err
}

func (s *server) setAnswer(answer func(*http.Request) int) {
	s.Lock()
	defer s.Unlock()
	s.answer = answer
}

func (s *server) received() []arrival {
	s.Lock()
	defer s.Unlock()
	return slices.Clone(s.accepted)
}

// lines describes each sample that was accepted.
func (s *server) lines() (lines []string) {
	for _, got := range s.received() {
		for _, sample := range got.Sample {
			lines = append(lines, fmt.Sprintf("%s%s:%s:%s:%s %v %s %d", got.labels, got.SampleType[0].Type, got.SampleType[0].Unit,
				got.PeriodType.Type, got.PeriodType.Unit, sample.Label, sample.Location[0].Line[0].Function.Name, sample.Value[0]))
		}
	}
	return lines
}
