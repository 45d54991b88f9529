package bpf

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// labelUnread is LABEL_UNREAD, and labelAddressAt the index in a text's bytes of its second word.
	labelUnread, labelAddressAt = 0x80, 7
	// labelSpan is LABEL_SPAN.
	labelSpan   = 0x40
	unreadLabel = "[unreadable]"
	// maxStuck bounds the threads that we lose to reads which hang.
	maxStuck = 16
)

// contextDecoder holds the PIDs of the processes in which a read has hung.
type contextDecoder struct{ stuck []int }

func (d *contextDecoder) decode(pid int, texts []bpfLabelText) (context map[string]string) {
	for ; len(texts) >= 2; texts = texts[2:] {
		if context == nil {
			context = map[string]string{}
		}
		if ids := texts[0].Bytes[labelAddressAt:]; texts[0].Size == labelSpan {
			context[stack.TraceIDLabel], context[stack.SpanIDLabel] = hex.EncodeToString(ids[:16]), hex.EncodeToString(ids[16:24])
		} else if texts[0].Size > 0 {
			context[d.text(pid, texts[0])] = d.text(pid, texts[1])
		}
	}
	return context
}

// text reads from the process what the kernel could not: a constant on a page that it has never touched.
// All records wait meanwhile, so a process whose page has hung is not asked again.
func (d *contextDecoder) text(pid int, t bpfLabelText) string {
	text := t.Bytes[:t.Size&^labelUnread]
	if t.Size&labelUnread != 0 {
		if slices.Contains(d.stuck, pid) || len(d.stuck) >= maxStuck {
			return unreadLabel
		}
		var stuck atomic.Bool
		var err error
		text, err = proc.Memory(pid).CopyPatiently(&stuck, binary.LittleEndian.Uint64(t.Bytes[labelAddressAt:]), len(text))
		if stuck.Load() {
			d.stuck = append(d.stuck, pid)
		}
		if err != nil {
			return unreadLabel
		}
	}
	return strings.ToValidUTF8(string(text), "?")
}
