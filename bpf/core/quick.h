/*
 * The loop that takes nearly all frames: those with a standard rule. An interrupt finds the caches and the branch
 * predictor cold, and a return costs a misprediction under the kernel's mitigations, so it has few branches and calls.
 */
#pragma once

#include "mappings.h"
#include "rules.h"
#include "window.h"

#define QUICK_FRAMES 32

enum pace { STOPPED, GOING_ON, AT_FIRST_FRAME };

GLOBAL int bring_into_window(struct scratch *s, __u64 address, __u64 bytes) { return s && slide_window(s, address, bytes); }

/* The fields of a struct rule that is held in one word. */
INLINE __u64 kind_in(__u64 rule) { return (__u8)(rule >> 32); }
INLINE __s64 offset_in(__u64 rule) { return (__s32)rule; }
INLINE __u64 saved_bp_in(__u64 rule) { return rule >> 48 & 15; }

INLINE __u64 is_nonzero_nibble(__u64 nibble) { return (nibble + 15) >> 4; }

/*
 * A stack shares its root end with the thread's last. So the slot keeps the rules of callers by their rsp: such a rule
 * need not wait for the return address, which only confirms it, and all lie in two pages where the rule cache has 128.
 */
INLINE struct placed_rule *placed_rule(struct scratch *s, __u64 sp)
{
	__u64 index = sp / sizeof(struct placed_rule) & s->places;
	OPAQUE(index);
	return &s->placed_rules[index % PLACED_RULES];
}

/*
 * Touches the placed rules that this stack can use all at once, so that their cache misses overlap. Those of another
 * address space are of no use, so then the walk keeps to the first entry.
 */
INLINE void warm_placed_rules(struct scratch *s, int is_same_space)
{
	enum { LINES = 8, BYTES = LINES * LINE_BYTES };
	s->places = is_same_space ? PLACED_RULES - 1 : 0;
	__u64 sp = s->at.sp & -BYTES, size = is_same_space ? s->window.stack_end - sp : 0;
#pragma nounroll
	for (__u64 at = 0; at < sizeof(s->placed_rules) && at < size; at += BYTES) {
		__u64 offset = sp + at;
		OPAQUE(offset);
		volatile __u8 *lines = (__u8 *)s->placed_rules + (offset & (sizeof(s->placed_rules) - BYTES));
#pragma unroll
		for (int i = 0; i < LINES; i++)
			lines[i * LINE_BYTES];
	}
}

INLINE __u64 quick_rule(struct scratch *s, struct rule_cache *cache, __u64 frame)
{
	struct placed_rule *last = placed_rule(s, s->at.sp);
	__u64 rule;
	if (last->frame == frame)
		return last->rule;
	if (!is_cached(rule_entry(s, cache, frame), frame, &rule))
		rule = load_rule(s, frame);
	/* Where there is no rule yet, and at an interrupted instruction, a learned one may take over. */
	if (rule && !s->at.exact)
		*last = (struct placed_rule){frame, rule};
	return rule;
}

/* Takes up to QUICK_FRAMES, and returns an enum pace. If STOPPED, s->at is a frame that it has not taken. */
GLOBAL int step_quickly(struct scratch *s)
{
	struct rule_cache *cache = rule_cache_of_cpu();
	if (!s || !cache)
		return STOPPED;
	__u64 index = frame_index(s->at.depth);
	OPAQUE(index);
	if (index > LEAF_FRAMES + ROOT_FRAMES - QUICK_FRAMES)
		return STOPPED;
	if (!s->saved.stale)
		s->saved.checkpoint = s->at;
	__u64 *frames = s->frames + index, taken = 0;
	__u32 *pointers = s->pointers.of_frames + index;
	int pace = STOPPED;
#pragma nounroll
	for (;;) {
		if (s->at.site - s->mapping.start >= s->mapping.size && find_mapping(s, s->at.site) != FOUND)
			break;
		__u64 frame = s->at.site + s->mapping.bias, rule = quick_rule(s, cache, frame);
		frames[taken] = frame;
		if (s->space.present)
			pointers[taken] = s->at.sp;
		/* by_bp is 0 for RULE_SP and 1 for RULE_BP. saved is how many words rbp lies below the return address. */
		__u64 by_bp = kind_in(rule) - RULE_SP, saved = saved_bp_in(rule);
		if (by_bp > RULE_BP - RULE_SP || saved >= SAVED_AT_RBP) {
			if (by_bp == RULE_END - RULE_SP) {
				push_frame(s, frame);
				pace = AT_FIRST_FRAME;
			}
			break;
		}
		__u64 cfa = choose(by_bp, s->at.bp, s->at.sp) + offset_in(rule), bytes = 8 + 8 * saved;
		if (cfa <= s->at.sp)
			break;
		__u64 at = cfa - bytes - s->window.start;
		if (!is_in_window(s, at, bytes)) {
			if (!bring_into_window(s, cfa - bytes, bytes))
				break;
			at = 0;
		}
		OPAQUE(at);
		__u64 *words = (__u64 *)(s->window.bytes + at % WINDOW_BYTES);
		s->at.bp = choose(is_nonzero_nibble(saved), words[0], s->at.bp);
		s->at.site = words[saved] - 1;
		s->at.sp = cfa;
		s->at.hash = mix(s->at.hash, frame);
		s->at.depth++;
		s->at.exact = 0;
		s->saved.stale = 1;
		if (++taken == QUICK_FRAMES)
			return GOING_ON;
	}
	return pace;
}
