/*
 * Adding to a hand-over what user space needs of the Haskell heap. The kernel's walk may have stopped in C, before it
 * saw any Haskell, so this searches the C stack for StgRun's frames and copies what their capabilities lead to.
 */
#pragma once

#include "../../core/handover.h"
#include "entry.h"

/* Enough for 256 kB of C frames, or a thousand threads in foreign calls. */
#define MAX_HASKELL_COPIES 4096
#define PLACES_PER_SEARCH 4
#define MAX_CHUNKS_COPIED 16

enum copy_kind { COPY_ENTRY, COPY_CAPABILITY, COPY_RUNNING_THREAD, COPY_CALL, COPY_THREAD, COPY_RUNNING_CHUNK, COPY_CHUNK, COPY_COST_CENTRES };

/* Copies are done last in, first out. So all that a capability leads to is done before the next is opened. */
GLOBAL int plan_copy(struct scratch *s, __u64 kind, __u64 address)
{
	if (s && may_be_address(address) && s->haskell.pending_count < PENDING_COPIES)
		s->haskell.pending[s->haskell.pending_count++ % PENDING_COPIES] = kind << 56 | address;
	return 0;
}

INLINE void copy_bytes(struct scratch *s, __u64 address, __u64 size) { copy_memory(s, address, address + size); }

/* Looks at the next few places where StgRun's frame could end. */
GLOBAL int search_entry(struct scratch *s, __u64 address)
{
	if (!s)
		return 0;
	struct haskell_walk *h = &s->haskell;
#pragma nounroll
	for (int place = 0;; place++, address += 16) {
		if (address >= h->bottom)
			return 0;
		if (place == PLACES_PER_SEARCH)
			return plan_copy(s, COPY_ENTRY, address);
		/* Most of the spill space has never been touched, and so cannot be read. */
		__u64 slot = address + SAVED_BYTES - 8, caller;
		if (!READ(caller, slot))
			return plan_copy(s, COPY_ENTRY, address + page_end(slot) + 8 - slot);
		if (follows_call_of_stg_run(caller))
			break;
	}
	if (!READ(h->entry, address))
		return 0;
	plan_copy(s, COPY_ENTRY, address + SPILL_BYTES);
#pragma nounroll
	for (int i = 0; i < ENTRY_WORDS; i++)
		plan_copy(s, COPY_CAPABILITY, h->entry.words[i]);
	return plan_copy(s, COPY_CAPABILITY, s->saved.r13 - BASE_IN_CAPABILITY);
}

INLINE void copy_capability(struct scratch *s, __u64 address)
{
	struct haskell_walk *h = &s->haskell;
	if (address == h->copied || !open_capability(s, address))
		return;
	if (is_our_task(s, h->part.running_task))
		plan_copy(s, COPY_RUNNING_THREAD, h->part.thread);
	else if (!open_call(h, h->part.foreign_calls))
		return;
	h->copied = address;
	plan_copy(s, COPY_CALL, h->part.foreign_calls);
	copy_bytes(s, address + PART_IN_CAPABILITY, sizeof(h->part));
	if (may_be_address(h->part.running_task))
		copy_bytes(s, h->part.running_task, 8);
}

INLINE void copy_call(struct scratch *s, __u64 address)
{
	struct haskell_walk *h = &s->haskell;
	if (!open_call(h, address))
		return;
	copy_bytes(s, address, sizeof(h->call));
	copy_bytes(s, h->call.task, 8);
	plan_copy(s, COPY_CALL, h->call.next);
	if (is_our_task(s, h->call.task))
		plan_copy(s, COPY_THREAD, h->call.thread);
}

INLINE void copy_thread(struct scratch *s, __u64 address, int running)
{
	struct haskell_walk *h = &s->haskell;
	if (!open_thread(s, address) || (running && !is_on_capability(h)))
		return;
	copy_bytes(s, address + h->header, sizeof(h->thread));
	plan_copy(s, COPY_COST_CENTRES, running ? h->part.cost_centres : saved_cost_centres(s));
	plan_copy(s, running ? COPY_RUNNING_CHUNK : COPY_CHUNK, h->thread.chunk);
}

INLINE void copy_chunk(struct scratch *s, __u64 address, int running)
{
	struct haskell_walk *h = &s->haskell;
	__u64 start = open_chunk(s, address);
	if (!start || h->skipped++ >= MAX_CHUNKS_COPIED || (!running && h->skipped > 2 && ring_used() > ring_bytes / 2))
		return;
	copy_bytes(s, address + h->header, sizeof(struct chunk_header));
	/* C that Haskell called may have put rbp to other use. */
	if (running)
		h->sp = s->at.bp - start < h->end - start ? s->at.bp : start;
	copy_memory(s, h->sp, h->end);
	/* After a stop frame this is no chunk. */
	plan_copy(s, COPY_CHUNK, user_word(h->end - 8));
}

GLOBAL int copy_next(struct scratch *s)
{
	if (!s || !s->haskell.pending_count)
		return 1;
	__u64 planned = s->haskell.pending[--s->haskell.pending_count % PENDING_COPIES];
	__u64 kind = planned >> 56, address = planned << 8 >> 8;
	if (kind == COPY_ENTRY) {
		search_entry(s, address);
	} else if (kind == COPY_CAPABILITY) {
		copy_capability(s, address);
	} else if (kind == COPY_CALL) {
		copy_call(s, address);
	} else if (kind == COPY_RUNNING_THREAD || kind == COPY_THREAD) {
		copy_thread(s, address, kind == COPY_RUNNING_THREAD);
	} else if (kind != COPY_COST_CENTRES) {
		copy_chunk(s, address, kind == COPY_RUNNING_CHUNK);
	} else {
		copy_bytes(s, address, sizeof(struct cost_centre_stack));
		plan_copy(s, COPY_COST_CENTRES, user_word(address + __builtin_offsetof(struct cost_centre_stack, parent)));
	}
	return 0;
}
LOOP_BODY(copy_next)

/*
 * For HOOK_COPY. A program that is not Haskell pays for one search of its mappings. The walk is over, so two of its
 * fields serve anew: h->bottom is the end of the C stack, and h->skipped counts the chunks.
 */
INLINE void copy_haskell_stacks(struct scratch *s)
{
	struct haskell_walk *h = &s->haskell;
	struct user_registers *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	if (!h->nested && !(find_area(s, GHC_HEAP) && AREA(s, vm_start) == GHC_HEAP))
		return;
	h->pending_count = h->skipped = h->copied = 0;
	h->bottom = find_area(s, registers->sp) ? AREA(s, vm_end) : 0;
	s->at.bp = registers->bp;
	s->saved.r13 = registers->r13;
	plan_copy(s, COPY_ENTRY, (registers->sp | 8) + SPILL_BYTES);
	LOOP(copy_next, MAX_HASKELL_COPIES, s);
}
