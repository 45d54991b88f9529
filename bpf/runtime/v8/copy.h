/*
 * Copying the objects that name a function or optimised code, at the sample's own moment. code.go follows the same
 * pointers, and asks the live process for whatever is missing here.
 */
#pragma once

#include "../../core/window.h"
#include "identify.h"

#define V8_MAX_OBJECTS 4096
#define V8_MAX_INLINED 256
#define V8_NAME_BYTES 1024
#define V8_TABLE_BYTES (8 * PAGE_BYTES)
#define V8_SOURCE_BYTES (32 * PAGE_BYTES)

/* What no version has moved. */
#define V8_ELEMENTS 16
#define V8_STREAM_RELOCATIONS 16
#define V8_FIRST_NONSTRING_TYPE 128
#define V8_INLINED_LOCAL_NAMES 75
enum v8_string { V8_REPRESENTATION = 7, V8_SEQUENTIAL = 0, V8_CONS = 1, V8_EXTERNAL = 2, V8_ONE_BYTE = 8 };

/* An object's type says what to do with it, except in these roles. A slot is the address of an array's element. */
enum v8_role { V8_BY_TYPE, V8_INLINED, V8_TEXT, V8_SOURCE, V8_BYTES, V8_DEOPT_DATA, V8_SLOT };

INLINE void v8_queue(struct v8_walk *w, __u64 object, __u64 role)
{
	w->pending[w->pending_count++ % V8_PENDING] = role << 56 | (object & ((1ULL << 56) - 3)); /* less the mark of a weak pointer */
}

GLOBAL int v8_copy_range(struct scratch *s, __u64 address, __u64 size)
{
#pragma nounroll
	for (__u64 at = 0; at < V8_SOURCE_BYTES && at < size; at += PAGE_BYTES)
		copy_code_bytes(s, address + at, size - at < PAGE_BYTES ? size - at : PAGE_BYTES);
	return 0;
}

INLINE __u64 v8_at_most(__u64 size, __u64 limit) { return size < limit ? size : limit; }

/* Whether the Code in w->object is Maglev's, whose calls are placed by its safepoints and its relocations. */
INLINE int v8_has_exits(struct v8_walk *w)
{
	return (V8_FIELD(__u32, w, w->build.code_flags) & V8_KIND_MASK) == w->build.baseline_kind + 1 && w->build.wrapped_shared;
}

/* These three queue what the object in w->object leads to, and return how much of it to copy. */

INLINE __u64 v8_follow_string(struct v8_walk *w, __u64 type, __u64 role)
{
	__u64 bytes = (w->object[1] >> 32) << !(type & V8_ONE_BYTE), form = type & V8_REPRESENTATION;
	if (bytes > (role == V8_SOURCE ? V8_SOURCE_BYTES - V8_ELEMENTS : V8_NAME_BYTES))
		return V8_ELEMENTS;
	if (form == V8_SEQUENTIAL)
		return V8_ELEMENTS + bytes;
	if (form == V8_CONS)
		v8_queue(w, w->object[3], role);
	if (form != V8_EXTERNAL)
		v8_queue(w, w->object[2], role);
	return 32;
}

INLINE __u64 v8_follow_script(struct scratch *s, __u64 script)
{
	struct v8_walk *w = &s->v8;
	if (script == w->last_script)
		return 0;
	w->last_script = script;
	v8_queue(w, w->object[2], V8_TEXT);
	__u64 key = mix(mix(s->who.process, script), V8_FIELD(__u64, w, V8_SCRIPT_ID)), *entry = seen_entry(key);
	if (entry && *entry != key + s->epoch / CODE_EPOCHS) {
		*entry = key + s->epoch / CODE_EPOCHS;
		/* A large source, and a source map, can be had only while the process lives. */
		s->script.urgent = 1;
		if (ring_used() < ring_bytes / 4)
			v8_queue(w, w->object[1], V8_SOURCE);
	}
	return V8_SCRIPT_ID + 8;
}

INLINE __u64 v8_follow_scope(struct scratch *s, __u64 scope)
{
	struct v8_walk *w = &s->v8;
	__u64 locals = w->object[3] >> 32;
	__u64 name = w->build.scope_variables + 8 * (locals < V8_INLINED_LOCAL_NAMES ? 2 * locals : 1 + locals);
	copy_code_bytes(s, scope - 1 + name, 32);
	v8_queue(w, v8_word(scope, name), V8_TEXT);
	v8_queue(w, v8_word(scope, name + 16), V8_TEXT);
	return w->build.scope_variables;
}

GLOBAL __u64 v8_follow(struct scratch *s, __u64 object, __u64 type, __u64 role)
{
	if (!s)
		return 0;
	struct v8_walk *w = &s->v8;
	struct v8_build *b = &w->build;
	if (type < V8_FIRST_NONSTRING_TYPE)
		return v8_follow_string(w, type, role);
	if (role == V8_TEXT || role == V8_SOURCE)
		return 8;
	if (role == V8_BYTES)
		return V8_ELEMENTS + v8_at_most(w->object[1] >> 32, V8_TABLE_BYTES);
	if (role == V8_DEOPT_DATA) {
		w->inlined = v8_at_most(V8_FIELD(__u64, w, b->deopt_count) >> 32, V8_MAX_INLINED);
		v8_queue(w, V8_FIELD(__u64, w, b->deopt_literals) + V8_ELEMENTS, V8_SLOT);
		v8_queue(w, V8_FIELD(__u64, w, b->deopt_inlinings), V8_BYTES);
		__u64 shared = V8_FIELD(__u64, w, b->deopt_shared);
		if (b->wrapped_shared) {
			copy_code_bytes(s, shared - 1, 16);
			shared = v8_word(shared, 8);
		}
		v8_queue(w, shared, V8_INLINED);
		return b->deopt_inlinings + 8;
	}
	if (type == b->shared_type) {
		v8_queue(w, V8_FIELD(__u64, w, b->shared_name), V8_BY_TYPE);
		v8_queue(w, V8_FIELD(__u64, w, b->shared_script), V8_BY_TYPE);
		if (role != V8_INLINED)
			v8_queue(w, V8_FIELD(__u64, w, V8_SHARED_DATA), V8_BY_TYPE);
		return b->shared_literal + 4;
	}
	if (type == b->script_type)
		return v8_follow_script(s, object);
	if (type == b->scope_type)
		return v8_follow_scope(s, object);
	if (type == b->bytecode_type) {
		v8_queue(w, V8_FIELD(__u64, w, b->bytecode_positions), V8_BYTES);
		return b->bytecode_header + v8_at_most(w->object[1] >> 32, V8_TABLE_BYTES);
	}
	if (type == b->code_type) {
		int is_baseline = (V8_FIELD(__u32, w, b->code_flags) & V8_KIND_MASK) == b->baseline_kind;
		v8_queue(w, V8_FIELD(__u64, w, b->code_data), is_baseline ? V8_BY_TYPE : V8_DEOPT_DATA);
		v8_queue(w, V8_FIELD(__u64, w, b->code_positions), V8_BYTES);
		if (v8_has_exits(w)) {
			__u64 stream = (s->script.code & -8) + 1, end = stream - 1 + b->stream_header + V8_FIELD(__u32, w, b->code_size);
			w->safepoints = end;
			w->safepoint_bytes = v8_at_most(V8_FIELD(__u32, w, b->code_size + 4), V8_TABLE_BYTES);
			v8_queue(w, v8_word(stream, V8_STREAM_RELOCATIONS), V8_BYTES);
		}
		return 64;
	}
	if (type == b->stream_type) {
		v8_queue(w, w->object[1], V8_BY_TYPE);
		return V8_STREAM_RELOCATIONS + 8;
	}
	/* The print of a builtin function takes a word from what stands in for its script. */
	return V8_SCRIPT_ID + 8;
}

/* v8_type_in, with a copy. The objects of one piece of code have few maps among them, and each is copied once. */
INLINE __u16 v8_copy_type(struct scratch *s, __u64 map)
{
	__u64 index = map * GOLDEN >> 60;
	OPAQUE(index);
	__u64 *copied = &s->v8.copied_maps[index % V8_COPIED_MAPS];
	if (*copied >> 16 != map)
		*copied = map << 16 | (copy_code_bytes(s, map - 1 + V8_MAP_TYPE, 2) ? (__u16)*copied_words(s) : V8_NO_TYPE);
	return *copied;
}

GLOBAL int v8_copy_object(struct scratch *s)
{
	if (!s || !s->v8.pending_count || s->v8.pending_count > V8_PENDING)
		return 1;
	struct v8_walk *w = &s->v8;
	__u64 index = --w->pending_count;
	OPAQUE(index);
	__u64 next = w->pending[index % V8_PENDING], role = next >> 56, object = next & ((1ULL << 56) - 1);
	if (role == V8_SLOT) {
		if (w->inlined) {
			w->inlined--;
			copy_code_bytes(s, object - 1, 8);
			v8_queue(w, object + 8, V8_SLOT);
			v8_queue(w, v8_word(object, 0), V8_INLINED);
		}
		return 0;
	}
	/* A small object may end where the memory does. */
	if (!v8_read(w, object, V8_OBJECT_BYTES) && !v8_read(w, object, v8_at_most(page_end(object) - object + 1, V8_OBJECT_BYTES)))
		return 0;
	__u64 map = w->object[0];
	if (!v8_is_object(map))
		return 0;
	__u64 size = v8_follow(s, object, v8_copy_type(s, map), role);
	if (size > PAGE_BYTES)
		v8_copy_range(s, object - 1, size);
	else if (size)
		copy_code_bytes(s, object - 1, size);
	return 0;
}
LOOP_BODY(v8_copy_object)

INLINE int v8_copy_code(struct scratch *s)
{
	struct v8_walk *w = &s->v8;
	w->pending_count = w->last_script = w->safepoint_bytes = 0;
	__builtin_memset(w->copied_maps, 0, sizeof(w->copied_maps));
	v8_queue(w, (s->script.code & -8) + 1, V8_BY_TYPE);
	LOOP(v8_copy_object, V8_MAX_OBJECTS, s);
	v8_copy_range(s, w->safepoints, w->safepoint_bytes);
	return GO_ON;
}
