/* The label that labelThread has given to the innermost Haskell thread. From GHC 9.6 on, the thread points at it. */
#pragma once

#include "../../core/context.h"
#include "state.h"

#define HASKELL_LABEL_NAME "thread_label"

/*
 * Takes the label of h->thread, which is on a capability, and returns whether this version has any. Before 9.6 the
 * word is a list of exceptions, which ends in a static closure and is never null.
 */
INLINE int haskell_note_label(struct scratch *s, __u64 capability)
{
	struct haskell_walk *h = &s->haskell;
	__u64 label = h->thread.capability[0] == capability ? h->thread.label[0] : h->thread.label[1];
	int in_heap = label - GHC_HEAP < GHC_HEAP_BYTES;
	if (in_heap) {
		h->label = label;
		s->context.is_offered = 1;
	}
	return in_heap || !label;
}

GLOBAL int haskell_add_label(struct scratch *s)
{
	if (!s)
		return 0;
	struct haskell_walk *h = &s->haskell;
	__u64 count = s->context.count, fields = h->label + h->header, size = user_word(fields + 8);
	OPAQUE(count);
	if (count > LABEL_TEXTS - 2 || !size || (__u32)user_word(user_word(h->label) - 8) != ARR_WORDS)
		return 0;
	struct label_text *name = &s->labels[count];
	name->size = sizeof(HASKELL_LABEL_NAME) - 1;
	__builtin_memcpy(name->bytes, HASKELL_LABEL_NAME, sizeof(HASKELL_LABEL_NAME) - 1);
	s->context.count = count + 1;
	return add_label_text(s, fields + 16, size);
}
