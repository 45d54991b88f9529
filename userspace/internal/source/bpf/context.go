package bpf

import (
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// labelUnread is LABEL_UNREAD, and labelAddressAt the index in a text's bytes of its second word.
	labelUnread, labelAddressAt = 0x80, 7
	// labelSpan is LABEL_SPAN.
	labelSpan   = 0x40
	unreadLabel = "[unreadable]"
)

func decodeContext(pid int, texts []bpfLabelText) (context map[string]string) {
	for ; len(texts) >= 2; texts = texts[2:] {
		if context == nil {
			context = map[string]string{}
		}
		if ids := texts[0].Bytes[labelAddressAt:]; texts[0].Size == labelSpan {
			context[stack.TraceIDLabel], context[stack.SpanIDLabel] = hex.EncodeToString(ids[:16]), hex.EncodeToString(ids[16:24])
		} else if texts[0].Size > 0 {
			context[decodeLabelText(pid, texts[0])] = decodeLabelText(pid, texts[1])
		}
	}
	return context
}

// decodeLabelText reads from the process what the kernel could not: a constant on a page that it has never touched.
func decodeLabelText(pid int, t bpfLabelText) string {
	text := t.Bytes[:t.Size&^labelUnread]
	if t.Size&labelUnread != 0 {
		if _, err := proc.Memory(pid).ReadAt(text, int64(binary.LittleEndian.Uint64(t.Bytes[labelAddressAt:]))); err != nil {
			return unreadLabel
		}
	}
	return strings.ToValidUTF8(string(text), "?")
}
