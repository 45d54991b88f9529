/* From a frame to what names it: its function's SharedFunctionInfo, or its optimised code. identify.go does the same. */
#pragma once

#include "../../core/instances.h"
#include "heap.h"

/* The low bits of a script frame's address. */
enum v8_id { V8_FUNCTION, V8_OPTIMISED, V8_REGEXP };
/* In a function's position, marks an offset in its baseline code, and not in its bytecode. */
#define V8_IN_BASELINE (1 << 27)

/* Instructions start at a multiple of this, after a header that starts with a map. */
#define V8_ALIGNMENT 32
#define V8_LARGEST_CODE_PAGES 128

/*
 * A memo says where the instructions around an address start. For baseline code its top bits are a hash of the Code.
 * Without a start, it says in which epoch a search found none.
 */
#define V8_MEMO_HASH_SHIFT 47
#define V8_MEMO_NO_CODE 1

INLINE __u64 v8_memo_key(struct scratch *s, __u64 site) { return mix(s->space.id * GOLDEN, site / V8_ALIGNMENT); }
INLINE __u64 v8_code_hash(__u64 code) { return code * GOLDEN >> V8_MEMO_HASH_SHIFT | 1; }

/* A key for an address that holds during this walk only. */
INLINE __u64 v8_in_walk(struct scratch *s, __u64 address) { return address + s->control.claims * GOLDEN; }

INLINE int v8_is_builtin(struct v8_walk *w, __u64 site) { return w->builtins && site - w->builtins < w->build.builtins_size; }

/* Sets w->shared, w->data and w->function_print from w->frame, and returns whether that has a function. */
INLINE int v8_take_function(struct scratch *s)
{
	struct v8_walk *w = &s->v8;
	struct v8_build *b = &w->build;
	__u64 function = w->frame.function;
	if (!v8_is_object(w->frame.context) || !v8_is_object(function))
		return 0;
	if (function == w->function)
		return 1;
	__u64 shared = v8_viewed_word(s, V8_FUNCTIONS, function, b->function_shared);
	void *copy = v8_view(s, V8_SHARED, shared, b->shared_literal + 4);
	if (!copy)
		return 0;
	__u64 script = FIELD(__u64, copy, b->shared_script), key = v8_in_walk(s, script);
	__u64 index = script * GOLDEN >> 61;
	OPAQUE(index);
	index %= V8_SCRIPTS;
	if (w->scripts[index].key != key) {
		w->scripts[index].key = key;
		w->scripts[index].id = v8_word(script, V8_SCRIPT_ID);
	}
	w->function = function;
	w->shared = shared;
	w->data = FIELD(__u64, copy, V8_SHARED_DATA);
	w->is_builtin_function = !(w->data & 1);
	/* No two scripts have the same id, nor two functions in one. A builtin has its number before its name. */
	__u64 number = w->is_builtin_function ? FIELD(__u64, copy, b->shared_name - 8) : w->data;
	w->function_print = mix(mix(number, w->scripts[index].id), FIELD(__u32, copy, b->shared_literal));
	return 1;
}

GLOBAL int v8_open_function(struct scratch *s) { return s && v8_take_function(s); }

/* Whether a word is the map of objects that hold instructions. */
INLINE int v8_is_stream_map(struct scratch *s, __u64 word)
{
	struct v8_walk *w = &s->v8;
	if (word == w->stream_map && s->space.id == w->stream_map_space)
		return 1;
	if (!v8_is_object(word) || v8_type_in(word) != w->build.stream_type)
		return 0;
	w->stream_map = word;
	w->stream_map_space = s->space.id;
	return 1;
}

/* Returns the last header at or before an address in its page, zero if there is none, or one if it cannot be read. */
GLOBAL __u64 v8_last_header(struct scratch *s, __u64 from)
{
	__u64 page = from & -PAGE_BYTES;
	if (!s || bpf_probe_read_user(s->copy.bytes, PAGE_BYTES, (void *)page))
		return 1;
	__u64 phase = from & (V8_ALIGNMENT - 8);
#pragma nounroll
	for (__s64 at = PAGE_BYTES - V8_ALIGNMENT; at >= 0; at -= V8_ALIGNMENT) {
		__u64 word = *(__u64 *)(s->copy.bytes + at + phase);
		if ((word & 0xffff800000000007) != 1 || page + at > from)
			continue;
		if (v8_type_in(word) == s->v8.build.stream_type)
			return page + at + phase;
	}
	return 0;
}

/* Sets w->start to w->code_print for the code whose instructions start at an address, if they hold the site. */
GLOBAL int v8_open_code(struct scratch *s, __u64 start, __u64 site)
{
	if (!s)
		return 0;
	struct v8_walk *w = &s->v8;
	struct v8_build *b = &w->build;
	__u64 code = start - b->stream_header + 1;
	w->size = 0;
	if (!v8_read(w, code, b->stream_code ? 16 : 64) || !v8_is_stream_map(s, w->object[0]))
		return 0;
	if (b->stream_code && !v8_read(w, code = w->object[1], 64))
		return 0;
	__u64 size = V8_FIELD(__u32, w, b->code_size), data = V8_FIELD(__u64, w, b->code_data);
	if (site - start >= size)
		return 0;
	w->kind = V8_FIELD(__u32, w, b->code_flags) & V8_KIND_MASK;
	if (w->kind > b->baseline_kind) {
		if (!v8_read(w, data, b->deopt_shared + 8))
			return 0;
		/* Each optimisation has a number of its own. */
		w->code_print = mix(data, V8_FIELD(__u64, w, b->deopt_id));
		w->code_shared = V8_FIELD(__u64, w, b->deopt_shared);
	}
	w->start = start;
	w->size = size;
	w->code = code;
	return 1;
}

/*
 * Opens the code that holds a site. Code is laid over whatever was there, so the nearest header before a site is its
 * own, and a memo that still leads to a header which covers the site is right.
 */
INLINE int v8_find_code(struct scratch *s, __u64 site, __u64 memo)
{
	struct v8_walk *w = &s->v8;
	__u64 none = (__u64)s->epoch << 1 | V8_MEMO_NO_CODE, header_size = w->build.stream_header;
	if (site - w->start < w->size)
		return 1;
	if (memo == none)
		return 0;
	if (memo && !(memo & V8_MEMO_NO_CODE) && v8_open_code(s, memo & ((1ULL << V8_MEMO_HASH_SHIFT) - 1), site))
		return 1;
	__u64 from = (site & -V8_ALIGNMENT) - header_size, header = 0;
#pragma nounroll
	for (int i = 0; i < V8_LARGEST_CODE_PAGES && !header; i++) {
		header = v8_last_header(s, from);
		from = (from & -PAGE_BYTES) - V8_ALIGNMENT + (from & (V8_ALIGNMENT - 1));
	}
	return header > 1 && v8_open_code(s, header + header_size, site);
}

/* v8_find_code, with a memo of the answer. */
GLOBAL int v8_code_at(struct scratch *s, __u64 site, __u64 memo)
{
	if (!s)
		return 0;
	struct v8_walk *w = &s->v8;
	int found = v8_find_code(s, site, memo);
	__u64 now = w->start | (w->kind == w->build.baseline_kind ? v8_code_hash(w->code) << V8_MEMO_HASH_SHIFT : 0);
	if (!found)
		now = (__u64)s->epoch << 1 | V8_MEMO_NO_CODE;
	if (now != memo)
		memorise(v8_memo_key(s, site), now);
	return found;
}

/* Whether w->frame is one of the function whose code is open. */
GLOBAL int v8_owns_frame(struct scratch *s)
{
	if (!s || !v8_open_function(s))
		return 0;
	struct v8_walk *w = &s->v8;
	if (w->kind == w->build.baseline_kind)
		return w->data == w->code;
	return w->kind > w->build.baseline_kind && w->shared == (w->build.wrapped_shared ? v8_word(w->code_shared, 8) : w->code_shared);
}

INLINE int v8_name(struct v8_walk *w, __u64 id, __u32 print, __u32 position)
{
	w->id = id;
	w->print = print;
	w->position = position;
	return 1;
}

INLINE int v8_name_optimised(struct v8_walk *w, __u64 site)
{
	return v8_name(w, w->start - w->build.stream_header + V8_OPTIMISED, w->code_print, site - w->start);
}

/* Whether w->frame is the interpreter's, for the open function. That may have been given baseline code since the call. */
INLINE int v8_is_interpreted(struct scratch *s)
{
	struct v8_walk *w = &s->v8;
	__u64 bytecode = w->frame.bytecode;
	return !(__u32)w->frame.bytecode_offset && v8_is_object(bytecode) &&
	       (bytecode == w->data || bytecode == v8_viewed_word(s, V8_CODES, w->data, w->build.code_data));
}

INLINE struct v8_call *v8_call_at(struct v8_walk *w, __u64 site)
{
	__u64 index = site * GOLDEN >> 59;
	OPAQUE(index);
	return &w->calls[index % V8_CALLS];
}

/* A site in compiled code says all that names its frame, and a recursion has the same ones many times. */
INLINE int v8_keep_call(struct scratch *s, __u64 site)
{
	struct v8_walk *w = &s->v8;
	*v8_call_at(w, site) = (struct v8_call){v8_in_walk(s, site), w->id, w->print, w->position};
	return 1;
}

/* Sets w->id, w->print and w->position for w->frame, if it is a script frame. The site is zero unless a JIT made it. */
INLINE int v8_identify(struct scratch *s, __u64 site, __u64 memo)
{
	struct v8_walk *w = &s->v8;
	if (site && w->frame.context == w->build.regexp_marker)
		return v8_name(w, V8_REGEXP, 0, 0);
	if (!v8_is_object(w->frame.context))
		return 0;
	struct v8_call *call = v8_call_at(w, site);
	if (site && !w->is_guess && call->key == v8_in_walk(s, site))
		return v8_name(w, call->id, call->print, call->position);
	__u64 hash = memo >> V8_MEMO_HASH_SHIFT, start = memo & ((1ULL << V8_MEMO_HASH_SHIFT) - 1);
	if (hash && v8_open_function(s) && hash == v8_code_hash(w->data))
		return v8_name(w, w->shared - 1, w->function_print, V8_IN_BASELINE | (site - start)) && v8_keep_call(s, site);
	int has_code = site && v8_code_at(s, site, memo);
	if (has_code && w->kind > w->build.baseline_kind && (!w->is_guess || v8_owns_frame(s)))
		return v8_name_optimised(w, site) && v8_keep_call(s, site);
	if (!v8_take_function(s))
		return 0;
	__u32 position = 0;
	if (has_code && w->code == w->data)
		position = V8_IN_BASELINE | (site - w->start);
	else if (v8_is_interpreted(s))
		position = (w->frame.bytecode_offset >> 32) & (V8_IN_BASELINE - 1);
	return v8_name(w, w->shared - 1, w->function_print, position);
}
