/* The loop that takes nearly all frames: callers that have been seen in this era. It reads nothing but the window. */
#pragma once

#include "../../core/script.h"
#include "../../core/window.h"
#include "code.h"
#include "x86_64.h"

#define HOTSPOT_QUICK_FRAMES 16
/* A call's memo is the print, then the frame's size in words, then the offset of the return address in the blob. */
#define HOTSPOT_SIZE_BITS 12
#define HOTSPOT_OFFSET_BITS 20
/* The interpreter's frame, from the lowest place of its bcp to its return address. */
#define HOTSPOT_WORDS_BELOW_RBP 8

/* Calls that are neighbours stay so in the cache. */
INLINE __u64 hotspot_call_key(struct hotspot_walk *h, __u64 site) { return h->code_era + (site << 4); }

INLINE void hotspot_memorise_call(struct scratch *s)
{
	struct hotspot_blob *blob = &s->hotspot.blob;
	__u64 offset = s->at.site + 1 - blob->address, words = blob->frame_bytes / 8;
	if (words >= 2 && !(words >> HOTSPOT_SIZE_BITS | offset >> HOTSPOT_OFFSET_BITS))
		memorise(hotspot_call_key(&s->hotspot, s->at.site), (offset << HOTSPOT_SIZE_BITS | words) << 32 | blob->print);
}

/* Returns whether it has taken as many frames as it can at once. */
GLOBAL int hotspot_step_quickly(struct scratch *s)
{
	struct rule_cache *cache = rule_cache_of_cpu();
	if (!s || !cache)
		return 0;
	struct hotspot_walk *h = &s->hotspot;
	__u64 index = frame_index(s->at.depth);
	OPAQUE(index);
	if (index > LEAF_FRAMES + ROOT_FRAMES - 2 * HOTSPOT_QUICK_FRAMES)
		return 0;
	__u64 *frames = s->frames + index;
	__u32 *pointers = s->pointers.of_frames + index;
#pragma nounroll
	for (__u64 taken = 0; taken < 2 * HOTSPOT_QUICK_FRAMES; taken += 2) {
		__u64 code, position, memo, sp, *end;
		if (hotspot_is_interpreter(h, s->at.site)) {
			__u64 at = s->at.bp - 8 * HOTSPOT_WORDS_BELOW_RBP - s->window.start;
			if (!is_in_window(s, at, 8 * HOTSPOT_WORDS_BELOW_RBP + 16))
				return 0;
			OPAQUE(at);
			__u64 *words = (__u64 *)(s->window.bytes + at % WINDOW_BYTES);
			end = words + HOTSPOT_WORDS_BELOW_RBP;
			code = end[-HOTSPOT_FRAME_METHOD];
			sp = end[-HOTSPOT_SENDER_SP];
			__u64 key = memo_key(hotspot_bytecode_key(h, code, words[h->build.frame_bcp / 8 % 2]));
			if (sp <= s->at.sp || !is_cached(cache_entry(cache, key), key, &memo))
				return 0;
			position = memo >> 32;
		} else {
			__u64 key = memo_key(hotspot_call_key(h, s->at.site));
			if (!is_cached(cache_entry(cache, key), key, &memo))
				return 0;
			sp = s->at.sp + 8 * (memo >> 32 & ((1 << HOTSPOT_SIZE_BITS) - 1));
			__u64 at = sp - 16 - s->window.start, offset = memo >> (32 + HOTSPOT_SIZE_BITS);
			if (!is_in_window(s, at, 16))
				return 0;
			OPAQUE(at);
			end = (__u64 *)(s->window.bytes + at % WINDOW_BYTES);
			code = s->at.site + 1 - offset;
			position = 2 * offset;
		}
		__u64 first = code_word(RUNTIME_hotspot, code), second = position_word(memo, position);
		frames[taken] = first;
		frames[taken + 1] = second;
		pointers[taken] = pointers[taken + 1] = s->at.sp;
		s->at.hash = mix(mix(s->at.hash, first), second);
		s->at.depth += 2;
		s->at.sp = sp;
		s->at.bp = end[0];
		s->at.site = end[1] - 1;
		s->stack.process = s->who.process;
		s->script.in_frames = 1;
	}
	return 1;
}
