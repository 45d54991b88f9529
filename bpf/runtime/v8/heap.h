/* Reading V8's heap. A pointer to an object has its lowest bit set, and a small integer is in a word's upper half. */
#pragma once

#include "../../core/script.h"
#include "../../core/view.h"

/* What no version has moved. */
#define V8_MAP_TYPE 12
#define V8_SHARED_DATA 8
#define V8_SCRIPT_ID 64
#define V8_KIND_MASK 15

#define V8_NO_TYPE 0xffff

#define V8_FIELD(type, w, offset) (*(type *)((void *)(w)->object + ((offset) & (V8_OBJECT_BYTES - sizeof(type)))))

INLINE int v8_is_object(__u64 word) { return (word & 7) == 1 && may_be_address(word); }

/* Reads the start of an object into w->object. */
INLINE int v8_read(struct v8_walk *w, __u64 object, __u64 size)
{
	OPAQUE(size);
	return v8_is_object(object) && size <= V8_OBJECT_BYTES && bpf_probe_read_user(w->object, size, (void *)object - 1) == 0;
}

INLINE __u64 v8_word(__u64 object, __u64 offset)
{
	__u64 word;
	return v8_is_object(object) && READ(word, object - 1 + offset) ? word : 0;
}

enum v8_view { V8_FUNCTIONS, V8_SHARED, V8_CODES };

/* Returns a copy of the start of an object, or null. */
INLINE void *v8_view(struct scratch *s, enum v8_view kind, __u64 object, __u64 size)
{
	return v8_is_object(object) ? view_of(s, kind, object - 1, size) : 0;
}

/* v8_word, through a view. */
INLINE __u64 v8_viewed_word(struct scratch *s, enum v8_view kind, __u64 object, __u64 offset)
{
	void *copy = v8_view(s, kind, object, offset + 8);
	return copy ? FIELD(__u64, copy, offset) : 0;
}

/* Returns the type of the objects that have a map, or V8_NO_TYPE. */
GLOBAL int v8_type_in(__u64 map)
{
	__u16 type;
	return v8_is_object(map) && READ(type, map - 1 + V8_MAP_TYPE) ? type : V8_NO_TYPE;
}
