package push

import (
	"encoding/binary"
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/history"
)

func TestWhatAnOTLPAnswerSaysIsCountedAndLogged(t *testing.T) {
	const rejection, warning = "\x0a\x07\x08\x02\x12\x03old", "\x0a\x06\x12\x04slow"
	zipped := func(message string) string {
		data, err := compress([]byte(message))
		check(t, err)
		return string(data)
	}
	framed := func(flag byte, message string) string {
		return string(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(message)))) + message
	}
	for _, test := range []struct {
		scheme, encoding, body string
		dropped                uint64
		logged                 string
	}{
		{"grpc", "gzip", framed(1, zipped(rejection)), 1, "2 profiles rejected: old"},
		{"grpc", "gzip", framed(0, rejection), 1, "2 profiles rejected: old"},
		{"grpc", "gzip", framed(1, zipped(warning)), 0, "the server warns: slow"},
		{"grpc", "gzip", framed(1, zipped("")), 0, ""},
		{"grpc", "snappy", framed(1, rejection), 1, `compressed with "snappy"`},
		{"grpc", "gzip", framed(1, zipped(strings.Repeat("\x00", longestAnswer+1))), 1, "longer than"},
		{"grpc", "", framed(0, rejection)[:8], 1, "not one gRPC message"},
		{"http", "gzip", zipped(rejection), 1, "2 profiles rejected: old"},
		{"http", "", warning, 0, "the server warns: slow"},
		{"http", "", `{"partialSuccess":{}}`, 0, ""},
		{"http", "", `{"partialSuccess":{"rejectedProfiles":"2","errorMessage":"old"}}`, 1, "2 profiles rejected: old"},
	} {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(map[string]string{"grpc": "Grpc-Encoding", "http": "Content-Encoding"}[test.scheme], test.encoding)
			w.Header().Set("Trailer", "Grpc-Status")
			_, _ = w.Write([]byte(test.body))
			w.Header().Set("Grpc-Status", "0")
		}))
		s.Config.Protocols = &http.Protocols{}
		s.Config.Protocols.SetHTTP1(true)
		s.Config.Protocols.SetUnencryptedHTTP2(true)
		s.Start()
		var logged strings.Builder
		logger := log.New(&logged, "", 0)
		h, err := history.Open(history.Options{Directory: t.TempDir(), Log: logger})
		check(t, err)
		pusher, err := Start(parse(t, "--otlp", test.scheme+"://"+s.Listener.Addr().String()), h, logger)
		check(t, err)
		a := &agent{t: t, History: h, pusher: pusher}
		a.finish(interval(onCPU("shop", 1, "main")))
		stats := a.await(drained)
		pusher.Close(t.Context())
		s.Close()
		check(t, h.Close())
		if stats.Dropped != test.dropped || stats.Sent != 1-test.dropped || !strings.Contains(logged.String(), test.logged) || test.logged == "" && logged.Len() > 0 {
			t.Errorf("%s %.40q: %+v, logged %q", test.scheme, test.body, stats, &logged)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x09\x0a\x07\x08\x02\x12\x03old"))
	f.Add([]byte(`{"partialSuccess":{"rejectedProfiles":"2"}}`))
	f.Fuzz(func(t *testing.T, answer []byte) {
		retryInfo(parseStatus(answer))
		if message, err := grpcMessage(answer, "gzip"); err == nil {
			answer = message
		}
		// The server has taken the request, so no answer may have it sent again.
		if err := checkPartialSuccess(answer); err != nil {
			if r, ok := errors.AsType[*refusal](err); !ok || r.verdict != final && r.verdict != accepted {
				t.Errorf("%v would be retried", err)
			}
		}
	})
}
