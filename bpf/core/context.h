/*
 * A sample's context: the few labels that a runtime gives to the work in hand. Each distinct context makes an owner of
 * its own, so tallies and sleeps are kept apart by it, and a sample that has none pays nothing.
 */
#pragma once

#include "scratch.h"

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
	if (!bpf_probe_read_user(text->bytes, size, (void *)address))
		text->size = size;
	s->context.count++;
#pragma unroll
	for (int i = 0; i < sizeof(*text) / 8; i++)
		s->context.hash = mix(s->context.hash, ((__u64 *)text)[i]);
	return 0;
}
