/*
 * What runtimes with script frames share. A script frame names a code object in the process's heap, which may be freed
 * or gone with its process by the time user space looks. So the first stack that shows a code object brings along a
 * copy of the bytes that name it.
 */
#pragma once

#include "hooks.h"
#include "memory.h"
#include "seen.h"

/* Bounds the links of one sample, and the look-ups that lead to them. */
#define MAX_CHAIN_STEPS 32768
/* Even code that stays in use is copied again once in so many epochs, in case user space has lost it. */
#define RECOPY_EPOCHS 256

INLINE __u64 code_word(enum runtime runtime, __u64 code)
{
	return FRAME_OF_KIND(FRAME_SCRIPT) | (__u64)runtime << RUNTIME_SHIFT | (code & ((1ULL << RUNTIME_SHIFT) - 1));
}

/* The print tells this use of the code's address from the next. */
INLINE __u64 position_word(__u32 print, __u32 position)
{
	return FRAME_OF_KIND(FRAME_POSITION) | (__u64)print << POSITION_BITS | (position & ((1 << POSITION_BITS) - 1));
}

/* Adds a frame that continues the native stack. */
INLINE void push_script_frame(struct scratch *s, enum runtime runtime, __u64 code, __u32 print, __u32 position)
{
	s->stack.process = s->who.process;
	s->script.in_frames = 1;
	push_frame(s, code_word(runtime, code));
	push_frame(s, position_word(print, position));
}

INLINE void store_link(struct scratch *s, __u64 first, __u64 second)
{
	__u64 count = s->script.links++, index = count < LEAF_LINKS ? count : LEAF_LINKS + count % ROOT_LINKS;
	OPAQUE(index);
	if (index < LEAF_LINKS + ROOT_LINKS)
		s->chain.links[index] = (struct link){first, second};
}

/* Adds a frame to the chain beside the native stack. */
INLINE void push_link(struct scratch *s, enum runtime runtime, __u64 code, __u32 print, __u32 position)
{
	__u64 first = code_word(runtime, code), second = position_word(print, position);
	store_link(s, first, second);
	s->script.hash = mix(mix(s->script.hash, first), second);
}

/* Ends a run of links. The anchor is an address in its native frame, or zero for the next frame of the loop. */
INLINE void end_run(struct scratch *s, enum runtime runtime, __u64 anchor)
{
	store_link(s, FRAME_OF_KIND(FRAME_ANCHOR) | (__u64)runtime << RUNTIME_SHIFT, anchor);
	s->script.hash = mix(s->script.hash, 1);
}

/* Marks the chain as cut short, and ends the loop that it is returned to. */
INLINE int break_chain(struct scratch *s)
{
	s->script.broken = 1;
	return 1;
}

INLINE void send_code(struct scratch *s)
{
	__u64 size = s->code.size;
	if (!size)
		return;
	s->code.header = (struct record_header){RECORD_CODE, s->control.index};
	s->code.size = 0;
	OPAQUE(size);
	if (size <= sizeof(s->code.parts))
		send(&s->code.header, sizeof(s->code.header) + size, 0);
}

/* For HOOK_COPY_CODE: has up to a page of the process's memory sent. Returns whether it could be read. */
GLOBAL int copy_code_bytes(struct scratch *s, __u64 address, __u64 size)
{
	if (!s)
		return 0;
	if (s->code.size >= CODE_BATCH_BYTES)
		send_code(s);
	__u64 at = s->code.size % CODE_BATCH_BYTES;
	struct code_part *part = (void *)s->code.parts + at;
	OPAQUE(size);
	if (size > PAGE_BYTES || bpf_probe_read_user(part + 1, size, (void *)address))
		return 0;
	*part = (struct code_part){address, size};
	s->code.last = at;
	s->code.size = at + sizeof(*part) + ((size + 7) & -8);
	return 1;
}

/* What copy_code_bytes has just read. */
INLINE __u64 *copied_words(struct scratch *s) { return (void *)s->code.parts + s->code.last % CODE_BATCH_BYTES + sizeof(struct code_part); }

/* Has the runtime copy the next code object of the stack, unless user space still knows it. */
INLINE int announce_code(struct scratch *s)
{
	__u64 turn = s->copy.turns++, links = s->script.links, first, second;
	if (links > LEAF_LINKS + ROOT_LINKS)
		links = LEAF_LINKS + ROOT_LINKS;
	__u64 index = turn < links ? turn : turn - links;
	OPAQUE(index);
	if (turn < links && index < LEAF_LINKS + ROOT_LINKS) {
		first = s->chain.links[index].first;
		second = s->chain.links[index].second;
	} else if (s->script.in_frames && index + 1 < s->at.depth) {
		/* Linux 6.12 forgets the bounds of an index once the index plus one has been compared. */
		OPAQUE(index);
		if (index >= LEAF_FRAMES + ROOT_FRAMES - 1)
			return 1;
		first = s->frames[index];
		second = s->frames[index + 1];
	} else {
		return 1;
	}
	if (first >> KIND_SHIFT != FRAME_SCRIPT)
		return 0;
	__u64 id = mix(mix(s->who.process, first), second >> POSITION_BITS), *entry = seen_entry(id);
	id += (__u64)(s->epoch / RECOPY_EPOCHS) << 32;
	if (!entry || *entry == id + s->epoch)
		return 0;
	if (id + s->epoch - *entry < CODE_EPOCHS) {
		*entry = id + s->epoch;
		return 0;
	}
	s->script.code = first & ((1ULL << RUNTIME_SHIFT) - 1);
	/* The last quarter of the ring is kept for stacks and counts. */
	int has_room = ring_used() < ring_bytes / 4 * 3;
	if (has_room)
		*entry = id + s->epoch;
	if (!has_room || ask_runtime(s, first >> RUNTIME_SHIFT & (MAX_RUNTIMES - 1), HOOK_COPY_CODE) == DECLINED)
		s->script.urgent = 1;
	return 0;
}
LOOP_BODY(announce_code)

INLINE int has_script(struct scratch *s) { return s->script.links || s->script.in_frames || s->script.broken; }

/* Sends what goes before a stack that has script frames, and returns whether the ring took it. */
INLINE int send_script(struct scratch *s)
{
	__u64 links = s->script.links, depth = s->at.depth;
	s->chain.record.header = (struct record_header){RECORD_CHAIN, s->control.index};
	s->chain.record.links = links;
	s->chain.record.broken = s->script.broken;
	s->chain.record.space = s->space;
	OPAQUE(links);
	if (links > LEAF_LINKS + ROOT_LINKS)
		links = LEAF_LINKS + ROOT_LINKS;
	if (!send(&s->chain.record, sizeof(s->chain.record) + links * sizeof(struct link), 0))
		return 0;
	s->pointers.header = (struct record_header){RECORD_POINTERS, s->control.index};
	OPAQUE(depth);
	if (depth > LEAF_FRAMES + ROOT_FRAMES)
		depth = LEAF_FRAMES + ROOT_FRAMES;
	if (links && !send(&s->pointers, sizeof(s->pointers.header) + 4 * depth, 0))
		return 0;
	s->copy.turns = 0;
	LOOP(announce_code, LEAF_LINKS + ROOT_LINKS + LEAF_FRAMES + ROOT_FRAMES, s);
	send_code(s);
	return 1;
}
