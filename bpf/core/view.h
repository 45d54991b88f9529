/*
 * Reading objects that lie close together, as a module's code objects and their names do. A helper call costs more than
 * a kilobyte does, so each kind of object is read through a view. The views last for one walk.
 */
#pragma once

#include "memory.h"
#include "window.h"

/* How near an object must be to the last of its kind for its surroundings to be read. They are cold, and may be of no use. */
#define VIEW_REACH 2048

/* A field of a viewed object, at an offset that the verifier does not know. */
#define FIELD(type, bytes, offset) (*(type *)((void *)(bytes) + ((offset) & (VIEWED_OBJECT_BYTES - sizeof(type)))))

INLINE void forget_views(struct scratch *s) { __builtin_memset(s->views, 0, sizeof(s->views)); }

/* Reads an object, with its surroundings if it is near the last. Only then is the view kept for the next. */
GLOBAL int fill_view(struct scratch *s, __u64 kind, __u64 address, __u64 size)
{
	if (!s || kind >= VIEWS)
		return 0;
	struct view *view = &s->views[kind];
	__u64 is_near = address - view->start + VIEW_REACH < 2 * VIEW_REACH + VIEW_BYTES, at = address % VIEW_BYTES;
	view->start = address - at;
	if (is_near) {
		size = at + size < VIEW_BYTES ? VIEW_BYTES : at + size;
		at = 0;
	}
	OPAQUE(size);
	OPAQUE(at);
	int filled = size <= sizeof(s->viewed[0]) && may_be_address(address) &&
		     !bpf_probe_read_user(s->viewed[kind] + at % VIEW_BYTES, size, (void *)view->start + at);
	view->size = filled && is_near ? size : 0;
	return filled;
}

/* Returns a copy of at most VIEWED_OBJECT_BYTES, or null. It lasts until the next of its kind is asked for. */
INLINE void *view_of(struct scratch *s, __u64 kind, __u64 address, __u64 size)
{
	struct view *view = &s->views[kind];
	__u64 at = address - view->start;
	if ((at >= VIEW_BYTES || at + size > view->size) && !fill_view(s, kind, address, size))
		return 0;
	return s->viewed[kind] + address % VIEW_BYTES;
}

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
