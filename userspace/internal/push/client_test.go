package push

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestRetryRules(t *testing.T) {
	const (
		pyroscope, parca, otlp = 0, 1, 2
		// A google.rpc.Status with a RetryInfo of 7 s.
		retryIn7s = "CAgaMAoodHlwZS5nb29nbGVhcGlzLmNvbS9nb29nbGUucnBjLlJldHJ5SW5mbxIECgIIBw"
	)
	for _, test := range []struct {
		backend int
		scheme  string
		status  int
		headers []string
		body    string
		want    string
	}{
		{pyroscope, "http", 429, []string{"Retry-After", "3"}, "", "passing after 3s"},
		{pyroscope, "http", 408, nil, "", "passing after 0s"},
		{pyroscope, "http", 500, nil, "", "doubtful after 0s"},
		{pyroscope, "http", 400, nil, "", "final after 0s"},
		{pyroscope, "http", 302, []string{"Location", "/login"}, "", "passing after 0s"},
		{parca, "http", 200, []string{"Content-Type", "text/html"}, "<html>", "answers with a web page"},
		{parca, "grpc", 200, []string{"Grpc-Status", "16"}, "", "passing after 0s"},
		{parca, "grpc", 200, []string{"Grpc-Status", "3", "Grpc-Message", "bad%20label"}, "", "bad label: final"},
		{parca, "grpc", 200, nil, "", "no gRPC status"},
		{otlp, "http", 503, nil, "", "passing after 0s"},
		{otlp, "http", 500, nil, "", "final after 0s"},
		{otlp, "http", 200, nil, "\x0a\x07\x08\x02\x12\x03old", "2 profiles rejected: old: final"},
		{otlp, "grpc", 200, []string{"Grpc-Status", "8"}, "", "final after 0s"},
		{otlp, "grpc", 200, []string{"Grpc-Status", "8", "Grpc-Status-Details-Bin", retryIn7s}, "", "passing after 7s"},
	} {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if len(test.headers) > 0 {
				w.Header().Set(test.headers[0], test.headers[1])
				w.Header().Set(test.headers[len(test.headers)-2], test.headers[len(test.headers)-1])
			}
			w.WriteHeader(test.status)
			_, _ = w.Write([]byte(test.body))
		}))
		s.Config.Protocols = &http.Protocols{}
		s.Config.Protocols.SetHTTP1(true)
		s.Config.Protocols.SetUnencryptedHTTP2(true)
		s.Start()
		c, err := newClient(backends[test.backend], endpointOptions{url: test.scheme + "://" + s.Listener.Addr().String()})
		check(t, err)
		err = c.post(t.Context(), nil)
		got := fmt.Sprint(err)
		if r, ok := errors.AsType[*refusal](err); ok {
			got += fmt.Sprintf(": %s after %s", [...]string{passing: "passing", doubtful: "doubtful", final: "final"}[r.verdict], r.retryAfter)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
		c.http.CloseIdleConnections()
		s.Close()
	}
}

func TestMistakesAreNamedAtTheStart(t *testing.T) {
	const plain, secure = "--otlp=http://127.0.0.1", "--otlp=https://127.0.0.1"
	word := fileWith(t, "word")
	for want, args := range map[string][]string{
		"starts with http:// or https://": {"--pyroscope=grpc://127.0.0.1"},
		"grpc:// or grpcs://":             {"--parca=127.0.0.1:7070"},
		"--parca: give an address":        {"--parca-tenant=a"},
		"--otlp-basic-auth-file":          {"--otlp=https://me:word@127.0.0.1"},
		"not both":                        {plain, "--otlp-token-file", word, "--otlp-basic-auth-file", word},
		"USER:PASSWORD":                   {plain, "--otlp-basic-auth-file", word},
		"one line":                        {plain, "--otlp-token-file", fileWith(t, "a\nb")},
		"no such file":                    {plain, "--otlp-token-file", word + "s"},
		"certificates need":               {plain, "--otlp-ca-file", word},
		"no PEM certificate":              {secure, "--otlp-ca-file", word},
		"a key file":                      {secure, "--otlp-cert-file", word},
	} {
		if _, err := Start(parse(t, args...), nil, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", args, err, want)
		}
	}
}
