/*
 * A sample's context: the few labels that a runtime gives to the work in hand. Each distinct context makes an owner of
 * its own, so tallies and sleeps are kept apart by it, and a sample that has none pays nothing.
 */
#pragma once

#include "scratch.h"

/* A context leaves the top bits of its owner's id alone. */
#define CONTEXT_FREE_BITS 16
INLINE int is_same_but_for_context(__u64 owner, __u64 other) { return !((owner ^ other) >> (64 - CONTEXT_FREE_BITS)); }

#define MAX_LABELS (LABEL_TEXTS / 2)
/* In a text's size: its page is not mapped in, and its second word has its address for user space to read. */
#define LABEL_UNREAD 0x80
/* In a name's size: it has no text, but from its second word on the 24 bytes of a trace's id and a span's. */
#define LABEL_SPAN 0x40

/* For HOOK_LABEL: adds a label's name, or after that its value, from the process's memory. A long text is cut. */
GLOBAL int add_label_text(struct scratch *s, __u64 address, __u64 size)
{
	if (!s)
		return 0;
	__u64 count = s->context.count;
	if (count >= LABEL_TEXTS)
		return 0;
	struct label_text *text = &s->labels[count];
	*text = (struct label_text){};
	OPAQUE(size);
	if (size > sizeof(text->bytes))
		size = sizeof(text->bytes);
	text->size = size;
	if (bpf_probe_read_user(text->bytes, size, (void *)address)) {
		text->size |= LABEL_UNREAD;
		((__u64 *)text)[1] = address;
		s->context.has_unread = 1;
	}
	s->context.count++;
#pragma unroll
	for (int i = 0; i < sizeof(*text) / 8; i++)
		s->context.hash = mix(s->context.hash, ((__u64 *)text)[i]);
	return 0;
}

/* Says that labels were left out, with one of its own. If there is no room, that takes the place of the last. */
GLOBAL int note_more_labels(struct scratch *s)
{
	if (!s)
		return 0;
	__u64 count = s->context.count;
	OPAQUE(count);
	if (count > LABEL_TEXTS - 2)
		count = LABEL_TEXTS - 2;
	struct label_text *text = &s->labels[count];
	text[0].size = 6;
	__builtin_memcpy(text[0].bytes, "[more]", 6);
	text[1].size = 4;
	__builtin_memcpy(text[1].bytes, "true", 4);
	s->context.count = count + 2;
	s->context.hash = mix(s->context.hash, LABEL_TEXTS);
	return 0;
}

/* For HOOK_LABEL: adds the ids of a trace and a span, each word as it lies in memory. They take the room of one label. */
GLOBAL int add_span(struct scratch *s, __u64 trace_first, __u64 trace_second, __u64 span)
{
	if (!s)
		return 0;
	__u64 count = s->context.count;
	OPAQUE(count);
	if (count > LABEL_TEXTS - 2)
		return note_more_labels(s);
	__u64 *words = (__u64 *)&s->labels[count];
	words[0] = LABEL_SPAN;
	words[1] = trace_first;
	words[2] = trace_second;
	words[3] = span;
	s->context.count = count + 2;
	s->context.hash = mix(mix(mix(s->context.hash, trace_first), trace_second), span);
	return 0;
}
