package push

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	collector "go.opentelemetry.io/proto/slim/otlp/collector/profiles/v1development"
	rpc "google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// verdict says what becomes of a request that a server objects to.
type verdict int

const (
	// passing: the trouble is the server's or the set-up's, so the request is tried until it is taken.
	passing verdict = iota
	// doubtful: the request may be the cause.
	doubtful
	// final: the request is dropped.
	final
	// accepted: the request was taken after all, with a warning.
	accepted
)

type refusal struct {
	verdict    verdict
	retryAfter time.Duration
	status     string
	message    string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%s: %.300s", r.status, strings.TrimSpace(r.message))
}

func (c *client) httpRefusal(response *http.Response, answer []byte) error {
	r := &refusal{verdict: c.judgeHTTP(response.StatusCode), status: response.Status, message: string(answer)}
	if response.Header.Get("Content-Type") == "application/x-protobuf" {
		r.message = parseStatus(answer).GetMessage()
	}
	after := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		r.retryAfter = time.Duration(seconds) * time.Second
	} else if when, err := http.ParseTime(after); err == nil {
		r.retryAfter = time.Until(when)
	}
	return r
}

// judgeHTTP follows the OTLP specification, which lists the statuses that may be retried. The other backends name
// only those of a bad request. A wrong address or credential is kept, since the request will do once that is mended.
func (b *backend) judgeHTTP(status int) verdict {
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return passing
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return final
	}
	switch {
	case b.strictRetries && status >= 400:
		return final
	case status >= 500:
		return doubtful
	}
	return passing
}

func (c *client) grpcRefusal(response *http.Response) error {
	// An error may come in the headers, with no body and no trailers.
	get := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	code, err := strconv.Atoi(get("Grpc-Status"))
	if err != nil {
		return errors.New("the answer has no gRPC status: check the address")
	}
	if code == 0 {
		return nil
	}
	r := &refusal{status: fmt.Sprintf("gRPC status %d", code), message: get("Grpc-Message")}
	if message, err := url.PathUnescape(r.message); err == nil {
		r.message = message
	}
	details, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(get("Grpc-Status-Details-Bin"), "="))
	delay, invited := retryInfo(parseStatus(details))
	r.verdict, r.retryAfter = c.judgeGRPC(code, invited), delay
	return r
}

func (b *backend) judgeGRPC(code int, invited bool) verdict {
	lenient := final
	switch rpc.Code(code) {
	case rpc.Code_CANCELLED, rpc.Code_DEADLINE_EXCEEDED, rpc.Code_ABORTED, rpc.Code_OUT_OF_RANGE, rpc.Code_UNAVAILABLE, rpc.Code_DATA_LOSS:
		return passing
	case rpc.Code_RESOURCE_EXHAUSTED: // also means that the message is too large
		if invited {
			return passing
		}
		lenient = doubtful
	case rpc.Code_UNKNOWN, rpc.Code_INTERNAL:
		lenient = doubtful
	case rpc.Code_UNAUTHENTICATED, rpc.Code_PERMISSION_DENIED, rpc.Code_UNIMPLEMENTED:
		lenient = passing
	}
	if b.strictRetries {
		return final
	}
	return lenient
}

// parseStatus returns nil, which says nothing, for what is no google.rpc.Status.
func parseStatus(encoded []byte) *status.Status {
	var parsed status.Status
	if proto.Unmarshal(encoded, &parsed) != nil {
		return nil
	}
	return &parsed
}

// retryInfo finds the delay that a status asks for.
func retryInfo(s *status.Status) (delay time.Duration, found bool) {
	for _, detail := range s.GetDetails() {
		if info := new(errdetails.RetryInfo); detail.UnmarshalTo(info) == nil {
			return info.GetRetryDelay().AsDuration(), true
		}
	}
	return 0, false
}

// checkPartialSuccess reads an OTLP response. What a receiver has rejected there must not be sent again.
func checkPartialSuccess(answer []byte) error {
	var response collector.ExportProfilesServiceResponse
	unmarshal := proto.Unmarshal
	// Some gateways answer in JSON whatever they were sent. No protocol buffer of this type starts so.
	if bytes.HasPrefix(answer, []byte("{")) {
		unmarshal = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal
	}
	if err := unmarshal(answer, &response); err != nil {
		return unreadable(err)
	}
	switch partial := response.GetPartialSuccess(); {
	case partial.GetRejectedProfiles() > 0:
		return &refusal{verdict: final, status: fmt.Sprintf("%d profiles rejected", partial.GetRejectedProfiles()), message: partial.GetErrorMessage()}
	case partial.GetErrorMessage() != "":
		return &refusal{verdict: accepted, status: "the server warns", message: partial.GetErrorMessage()}
	}
	return nil
}

// unreadable is for an answer that may or may not reject something. The server has said that it took the request, so a
// second try could count it twice.
func unreadable(err error) error {
	return &refusal{verdict: final, status: "the answer cannot be read, so nobody knows what was taken", message: err.Error()}
}
