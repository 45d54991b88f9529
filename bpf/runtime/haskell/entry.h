/* Telling that code is Haskell, and finding its stack. Neither needs anything loaded for the program. */
#pragma once

#include "../../core/memory.h"
#include "../../core/x86_64/native.h"
#include "labels.h"

/* What code under StgRun may keep on the C stack: stack arguments, or the frame of LLVM-built code. */
#define MAX_PAD 128
#define MAX_FOREIGN_CALLS 8192
#define MAX_CHUNK_WORDS (1 << 27)
/* The longest search for the top frame seen in real programs is 58 words. */
#define TOP_CANDIDATES 128

/* StgRun begins with sub $48,%rsp; mov %rsp,%rax; sub $16384,%rsp. */
GLOBAL int follows_call_of_stg_run(__u64 address)
{
	__u64 call = user_word(address - 8), code[2];
	return (call >> 24 & 0xff) == 0xe8 && READ(code, address + ((__s64)call >> 32)) &&
	       code[0] == 0x48e0894830ec8348 && code[1] << 16 == 0x00004000ec81ULL << 16;
}

/* Whether the current frame lies just under StgRun's, with no call in between. If in doubt, user space decides. */
GLOBAL int is_under_stg_run(struct scratch *s)
{
	if (!s)
		return 0;
	struct haskell_walk *h = &s->haskell;
	/* The scheduler's stack is 16-aligned at its call. */
	h->bottom = s->at.sp | 8;
#pragma nounroll
	for (int pad = 0;; pad += 16, h->bottom += 16) {
		if (pad > MAX_PAD || h->bottom > s->at.sp + MAX_PAD || !READ(h->entry, h->bottom + SPILL_BYTES))
			return 0;
		if (follows_call_of_stg_run(h->entry.caller))
			break;
	}
	/* The last word is the padding that aligns a call. */
#pragma nounroll
	for (__u64 at = 0; at < MAX_PAD && s->at.sp + at + 8 < h->bottom; at += 8) {
		__u64 word = user_word(s->at.sp + at);
		if (may_be_address(word) && word - GHC_HEAP >= GHC_HEAP_BYTES && follows_call(word))
			return 0;
	}
	return 1;
}

/* Sets h->sp and h->end, and returns where the chunk's frames may start, or zero if it is no chunk. */
GLOBAL __u64 open_chunk(struct scratch *s, __u64 address)
{
	struct chunk_header chunk;
	if (!s || !may_be_address(address) || !READ(chunk, address + s->haskell.header))
		return 0;
	__u64 start = address + s->haskell.header + sizeof(chunk), size = 8 * (__u64)chunk.words;
	s->haskell.chunk_info = chunk.info;
	s->haskell.sp = chunk.sp;
	s->haskell.end = start + size;
	return chunk.words <= MAX_CHUNK_WORDS && chunk.sp - start <= size ? start : 0;
}

GLOBAL int open_capability(struct scratch *s, __u64 capability)
{
	if (!s || !may_be_address(capability) || !READ(s->haskell.part, capability + PART_IN_CAPABILITY))
		return 0;
	s->haskell.capability = capability;
	s->haskell.header = s->haskell.part.cost_centres ? PROFILING_HEADER : 0;
	return 1;
}

GLOBAL int open_thread(struct scratch *s, __u64 thread)
{
	return s && may_be_address(thread) && READ(s->haskell.thread, thread + s->haskell.header);
}

INLINE int is_on_capability(struct haskell_walk *h)
{
	return h->thread.capability[0] == h->capability || h->thread.capability[1] == h->capability;
}

INLINE int open_call(struct haskell_walk *h, __u64 address)
{
	return may_be_address(address) && READ(h->call, address) && h->call.capability == h->capability;
}

/* A task's first field is its pthread in the threaded runtime, and its capability in the other. */
GLOBAL int is_our_task(struct scratch *s, __u64 task)
{
	__u64 first = user_word(task);
	return s && first && (first == s->haskell.capability || first == thread_pointer());
}

/* Stops with h->call_address at a call of this OS thread, or at zero. */
INLINE int match_call(struct scratch *s)
{
	struct haskell_walk *h = &s->haskell;
	if (!open_call(h, h->next))
		return 1;
	if (h->previous_call || is_our_task(s, h->call.task))
		h->call_address = h->next;
	h->next = h->call.next;
	return h->call_address != 0;
}
LOOP_BODY(match_call)

/* Returns the cost centres of h->thread, or zero. Versions have them in one of three words, and counts in those before. */
GLOBAL __u64 saved_cost_centres(struct scratch *s)
{
	if (!s || !s->haskell.header)
		return 0;
#pragma nounroll
	for (int i = 0; i < 3; i++) {
		struct cost_centre_stack top;
		__u64 address = s->haskell.thread.cost_centres[i];
		if (may_be_address(address) && address % 8 == 0 && READ(top, address) && top.centre && top.depth < MAX_COST_CENTRES)
			return address;
	}
	return 0;
}

/* Sets h->sp, h->end and h->candidates, and h->next to the cost centres, if the stack belongs to this capability. */
GLOBAL int locate_stack(struct scratch *s, __u64 capability)
{
	if (!s || !open_capability(s, capability))
		return 0;
	struct haskell_walk *h = &s->haskell;
	__u64 sp = s->at.bp, in_transit = 0, unloaded = 0;
	h->candidates = 0;
	if (!h->nested && (s->at.exact || is_our_task(s, h->part.running_task))) {
		__u64 start = open_thread(s, h->part.thread) && is_on_capability(h) ? open_chunk(s, h->thread.chunk) : 0;
		if (start && sp - start < h->end - start && sp % 8 == 0) {
			h->candidates = TOP_CANDIDATES - 1;
			h->sp = sp;
			h->next = h->part.cost_centres;
			h->has_labels = haskell_note_label(s, capability);
			return 1;
		}
		/* On the way into a safe call and out of it the thread is on no list, and the registers are all there is. */
		__u64 chunk = s->saved.r15 - LIMIT_IN_CHUNK - h->header;
		if (open_chunk(s, chunk) && h->sp == sp && !(user_word(chunk) & MOVED))
			in_transit = chunk;
		else if (start && chunk != h->thread.chunk)
			unloaded = h->thread.chunk;
	}
	/* In a safe call rbp is stale, since the collector moves small stacks. */
	h->next = h->previous_call ? user_word(h->previous_call + __builtin_offsetof(struct in_call, outer)) : h->part.foreign_calls;
	h->call_address = 0;
	LOOP(match_call, MAX_FOREIGN_CALLS, s);
	if (h->call_address && open_thread(s, h->call.thread) && (!in_transit || in_transit == h->thread.chunk)) {
		h->previous_call = h->call_address;
		if (!h->nested && is_on_capability(h))
			haskell_note_label(s, capability);
		h->next = saved_cost_centres(s);
		return open_chunk(s, h->thread.chunk) != 0;
	}
	h->next = h->part.cost_centres;
	/* Where neither register points at the running thread's chunk, the runtime is about to load them from it. */
	return in_transit || open_chunk(s, unloaded);
}

/* The capability is found by r13 or, since LLVM-built code may use that as scratch, among the scheduler's words. */
INLINE int locate_haskell_stack(struct scratch *s)
{
	__u64 capability = s->saved.r13 - BASE_IN_CAPABILITY;
#pragma nounroll
	for (int i = 0; !locate_stack(s, capability); i++) {
		if (i == ENTRY_WORDS)
			return 0;
		capability = s->haskell.entry.words[i];
	}
	return 1;
}
