/*
 * Reading objects that lie close together, as a module's code objects and their names do. A helper call costs more than
 * a kilobyte does, so each kind of object is read through a view. The bytes are in s->copy, and last for one walk.
 */
#pragma once

#include "memory.h"
#include "window.h"

#define VIEW_BYTES 1024
#define VIEWED_OBJECT_BYTES 256
#define VIEW_STRIDE (VIEW_BYTES + VIEWED_OBJECT_BYTES)
_Static_assert(VIEWS * VIEW_STRIDE <= PAGE_BYTES, "the views fit in s->copy");

/* A field of a viewed object, at an offset that the verifier does not know. */
#define FIELD(type, bytes, offset) (*(type *)((void *)(bytes) + ((offset) & (VIEWED_OBJECT_BYTES - sizeof(type)))))

INLINE void forget_views(struct scratch *s) { __builtin_memset(s->views, 0, sizeof(s->views)); }

/* The surroundings are read only if the last object of the kind lay within reach. They are cold, and may be of no use. */
GLOBAL int fill_view(struct scratch *s, __u64 kind, __u64 address, __u64 size, __u64 reach)
{
	if (!s || kind >= VIEWS)
		return 0;
	struct view *view = &s->views[kind];
	__u64 is_wide = address - view->start + reach < 2 * reach, at = address % VIEW_BYTES;
	view->start = address - at;
	if (is_wide) {
		size = at + size < VIEW_BYTES ? VIEW_BYTES : at + size;
		at = 0;
	}
	OPAQUE(size);
	OPAQUE(at);
	int filled = size <= VIEW_STRIDE && may_be_address(address) &&
		     !bpf_probe_read_user(s->copy.bytes + kind * VIEW_STRIDE + at % VIEW_BYTES, size, (void *)view->start + at);
	view->size = filled && is_wide ? size : 0;
	return filled;
}

INLINE void *view_within(struct scratch *s, __u64 kind, __u64 address, __u64 size, __u64 reach)
{
	struct view *view = &s->views[kind];
	__u64 at = address - view->start;
	if ((at >= VIEW_BYTES || at + size > view->size) && !fill_view(s, kind, address, size, reach))
		return 0;
	return s->copy.bytes + kind * VIEW_STRIDE + address % VIEW_BYTES;
}

/* Returns a copy of at most VIEWED_OBJECT_BYTES, or null. It lasts until the next of its kind is asked for. */
INLINE void *view_of(struct scratch *s, __u64 kind, __u64 address, __u64 size) { return view_within(s, kind, address, size, 1ULL << 62); }

/* The same for a kind of object that seldom has the next one beside it. */
INLINE void *sparse_view_of(struct scratch *s, __u64 kind, __u64 address, __u64 size) { return view_within(s, kind, address, size, 2 * VIEW_BYTES); }

/* For records in an array that is walked downwards. Returns a copy in the window, or null. */
INLINE void *record_below(struct scratch *s, __u64 address, __u64 size)
{
	enum { READ_BEHIND = 3072 };
	__u64 at = address - s->window.start;
	if (at >= WINDOW_BYTES || at + size > s->window.size) {
		at = address % PAGE_BYTES < READ_BEHIND ? address % PAGE_BYTES : READ_BEHIND;
		if (!may_be_address(address) || !fill_window(s, address - at, address + size))
			return 0;
	}
	OPAQUE(at);
	return at < WINDOW_BYTES ? s->window.bytes + at : 0;
}
