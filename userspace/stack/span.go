package stack

import "encoding/hex"

// The labels of a context that name the span of a distributed trace, in the lower-case hex of W3C Trace Context.
const (
	TraceIDLabel = "trace_id"
	SpanIDLabel  = "span_id"
)

// SpanOf returns the ids in a context, if it has both and they are well formed.
func SpanOf(context map[string]string) (trace [16]byte, span [8]byte, ok bool) {
	decode := func(into []byte, text string) bool {
		if len(text) != hex.EncodedLen(len(into)) {
			return false
		}
		_, err := hex.Decode(into, []byte(text))
		return err == nil
	}
	ok = decode(trace[:], context[TraceIDLabel]) && decode(span[:], context[SpanIDLabel])
	return trace, span, ok && trace != [16]byte{} && span != [8]byte{}
}
