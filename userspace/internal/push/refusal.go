package push

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/stackweave/stackweave/userspace/internal/wire"
)

// verdict says what becomes of a request that a server did not take.
type verdict int

const (
	// passing: the trouble is the server's or the set-up's, so the request is tried until it is taken.
	passing verdict = iota
	// doubtful: the request may be the cause.
	doubtful
	// final: the request is dropped.
	final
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

// gRPC's status codes.
const (
	grpcCancelled         = 1
	grpcUnknown           = 2
	grpcDeadlineExceeded  = 4
	grpcPermissionDenied  = 7
	grpcResourceExhausted = 8
	grpcAborted           = 10
	grpcOutOfRange        = 11
	grpcUnimplemented     = 12
	grpcInternal          = 13
	grpcUnavailable       = 14
	grpcDataLoss          = 15
	grpcUnauthenticated   = 16
)

func (c *client) httpRefusal(response *http.Response, answer []byte) error {
	r := &refusal{verdict: c.judgeHTTP(response.StatusCode), status: response.Status, message: string(answer)}
	if response.Header.Get("Content-Type") == "application/x-protobuf" {
		r.message = string(findField(answer, 2).Bytes) // google.rpc.Status.message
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
	delay, invited := retryInfo(details)
	r.verdict, r.retryAfter = c.judgeGRPC(code, invited), delay
	return r
}

func (b *backend) judgeGRPC(code int, invited bool) verdict {
	lenient := final
	switch code {
	case grpcCancelled, grpcDeadlineExceeded, grpcAborted, grpcOutOfRange, grpcUnavailable, grpcDataLoss:
		return passing
	case grpcResourceExhausted: // also means that the message is too large
		if invited {
			return passing
		}
		lenient = doubtful
	case grpcUnknown, grpcInternal:
		lenient = doubtful
	case grpcUnauthenticated, grpcPermissionDenied, grpcUnimplemented:
		lenient = passing
	}
	if b.strictRetries {
		return final
	}
	return lenient
}

// retryInfo finds the delay that a google.rpc.Status asks for.
func retryInfo(status []byte) (delay time.Duration, found bool) {
	var decoder wire.Decoder
	for detail := range decoder.Fields(status) {
		if detail.Number == 3 && strings.HasSuffix(string(findField(detail.Bytes, 1).Bytes), "/google.rpc.RetryInfo") {
			duration := findField(findField(detail.Bytes, 2).Bytes, 1).Bytes
			seconds, nanoseconds := min(findField(duration, 1).Value, 1<<32), findField(duration, 2).Value
			return time.Duration(seconds)*time.Second + time.Duration(nanoseconds), true
		}
	}
	return 0, false
}

// checkPartialSuccess reads an OTLP response. What a receiver has rejected there must not be sent again.
func checkPartialSuccess(answer []byte) error {
	partial := findField(answer, 1).Bytes
	if rejected := findField(partial, 1).Value; rejected > 0 {
		return &refusal{verdict: final, status: fmt.Sprintf("%d profiles rejected", rejected), message: string(findField(partial, 2).Bytes)}
	}
	return nil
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
