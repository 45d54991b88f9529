/*
 * Walking a Haskell stack, which lies in the heap, by its info tables; or in a profiling build its cost centres.
 * Each function here is one step of the loop in walk.h. Package haskell does the same in Go.
 */
#pragma once

#include "../../core/mappings.h"
#include "entry.h"

/* A word is believed to be the top frame once this many frames follow from it. */
#define TRUSTED_CHAIN 4
#define QUICK_STG_FRAMES 32
/* Past this many frames, hidden ones too, or once the leaf end is full, whole chunks are skipped. */
#define MAX_STG_FRAMES (2 * LEAF_FRAMES)
/* 128 MB of stack. A deeper one loses the Haskell part of its root end. */
#define MAX_SKIPPED_CHUNKS 4096
/* The root end starts at the last chunk that holds this much. */
#define ROOT_END_BYTES 4096

enum haskell_frame_kind {
	FRAME_HASKELL = FIRST_RUNTIME_KIND, /* Haskell code that is running or has called C */
	FRAME_STG,                          /* a return point on a Haskell stack */
	FRAME_PLUMBING,                     /* one of a type that only GHC's runtime pushes */
	FRAME_COST_CENTRE,                  /* data, not code */
};

#define BAD_HASKELL_STACK (BAD_RUNTIME_STACK + RUNTIME_haskell)

volatile const __u8 show_cost_centres = 1, show_plumbing;

/* What the rule cache holds for a return point. It is zero for code that no frame returns to. */
union layout {
	struct {
		__u32 bytes;
		__u8 type;
		__u8 kind;    /* of frame */
		__u8 special; /* the frame states its own size, or ends a chunk */
	};
	__u64 bits;
};

INLINE void start_haskell_frames(struct scratch *s, __u64 frame)
{
	struct haskell_walk *h = &s->haskell;
	h->nested = 1;
	s->inside = RUNTIME_haskell + 1;
	h->frames = h->skipped = h->data_size = h->chunks = h->landmark = 0;
	h->phase = h->header && show_cost_centres ? IN_COST_CENTRES : IN_STG_FRAMES;
	if (h->phase == IN_STG_FRAMES)
		push_frame(s, frame + FRAME_OF_KIND(FRAME_HASKELL));
	h->top = h->sp;
	h->top_hash = s->at.hash;
	h->top_depth = s->at.depth;
}

/* Starts on the Haskell frames under the current one, which is_under_stg_run() has accepted. */
INLINE int enter_haskell(struct scratch *s, __u64 frame)
{
	struct haskell_walk *h = &s->haskell;
	if (rewind_if_stale(s))
		return 0;
	if (!locate_haskell_stack(s)) {
		push_frame(s, frame);
		return finish(s, HANDED_OVER);
	}
	if (h->candidates && !h->header) {
		h->known.owner = s->mappings.owner;
		h->known.caller = h->entry.caller;
		h->known.chunk_info = h->chunk_info;
		h->known.has_labels = h->has_labels;
	}
	start_haskell_frames(s, frame);
	return 0;
}

/*
 * Most samples find Haskell code running, right under StgRun's frame and with r15 in its chunk. In a process that
 * the slot knows, two reads prove that, where the full search takes a table look-up and six reads of cold pages.
 */
GLOBAL int enter_known_haskell(struct scratch *s)
{
	if (!s)
		return 0;
	struct haskell_walk *h = &s->haskell;
	h->bottom = s->at.sp;
	h->header = 0;
	if (bpf_probe_read_user(&h->entry, SAVED_BYTES, (void *)h->bottom + SPILL_BYTES) || h->entry.caller != h->known.caller)
		return 0;
	__u64 sp = s->at.bp, start = open_chunk(s, s->saved.r15 - LIMIT_IN_CHUNK);
	if (!start || h->chunk_info != h->known.chunk_info || sp - start >= h->end - start || sp % 8 ||
	    find_mapping(s, s->at.site) != FOUND || s->mapping.flags & (FILE_LOST | FILE_NOT_ELF))
		return 0;
	if (h->known.has_labels) {
		/* Where r13 is scratch, the full search finds the thread. */
		h->capability = s->saved.r13 - BASE_IN_CAPABILITY;
		if (!open_thread(s, user_word(h->capability + PART_IN_CAPABILITY + __builtin_offsetof(struct capability_part, thread))) ||
		    !is_on_capability(h))
			return 0;
		haskell_note_label(s, h->capability);
	}
	h->sp = sp;
	h->candidates = TOP_CANDIDATES - 1;
	start_haskell_frames(s, s->at.site + s->mapping.bias);
	return 0;
}

INLINE void try_known_haskell(struct scratch *s)
{
	if (s->saved.r15 - GHC_HEAP < GHC_HEAP_BYTES && s->at.bp - GHC_HEAP < GHC_HEAP_BYTES && s->haskell.known.owner == s->mappings.owner)
		enter_known_haskell(s);
}

INLINE int return_to_scheduler(struct scratch *s)
{
	struct haskell_walk *h = &s->haskell;
	s->inside = 0;
	s->at.site = h->entry.caller - 1;
	s->at.sp = h->bottom + SPILL_BYTES + SAVED_BYTES;
	s->at.bp = h->entry.bp;
	s->at.exact = 0;
	s->saved.bx = h->entry.bx;
	s->saved.r13 = h->entry.r13;
	s->saved.r15 = h->entry.r15;
	return 0;
}

/* Plumbing on top is kept, as it tells user space that the next frame is not the running code's own. */
INLINE void take_stg_frame(struct scratch *s, __u64 frame, __u64 kind)
{
	if (!s->haskell.frames++ || kind == FRAME_STG || show_plumbing)
		push_frame(s, frame + FRAME_OF_KIND(kind));
}

/* Most stacks are short, and what lies past the chunk is cold. */
GLOBAL int bring_stg_frames_into_window(struct scratch *s)
{
	if (!s)
		return 0;
	__u64 end = page_end(s->haskell.sp);
	return fill_window(s, s->haskell.sp, s->haskell.end < end ? s->haskell.end : end);
}

/*
 * Whether a layout is a frame's, is not special, and leaves room in the chunk for another. It takes one comparison:
 * a size of zero wraps, and being special adds more than any chunk holds.
 */
INLINE int is_plain_and_fits(union layout layout, __u64 room)
{
	return ((layout.bytes - 1ULL) | (__u64)layout.special << 32) < room - 1;
}

/*
 * The like of step_quickly(), for frames whose layout is cached and plain. Returns zero if it has stopped at another.
 * Whether a frame is hidden follows no pattern, so that takes no branch.
 */
GLOBAL int step_stg_quickly(struct scratch *s)
{
	struct rule_cache *cache = rule_cache_of_cpu();
	if (!s || !cache)
		return 0;
	struct haskell_walk *h = &s->haskell;
	__u64 index = frame_index(s->at.depth);
	OPAQUE(index);
	if (index > LEAF_FRAMES + ROOT_FRAMES - QUICK_STG_FRAMES)
		return 0;
	__u64 *frames = s->frames + index, taken = 0, shown = !h->frames | show_plumbing;
#pragma nounroll
	for (int turn = 0; turn < QUICK_STG_FRAMES; turn++) {
		__u64 at = h->sp - s->window.start;
		if (!is_in_window(s, at, 8)) {
			if (!bring_stg_frames_into_window(s))
				return 0;
			at = 0;
		}
		OPAQUE(at);
		__u64 info = *(__u64 *)(s->window.bytes + at % WINDOW_BYTES);
		__u64 frame = info + s->mapping.bias, key = frame + FRAME_OF_KIND(FRAME_STG);
		union layout layout;
		if (info - s->mapping.start >= s->mapping.size || !is_cached(cache_entry(cache, key), key, &layout.bits))
			return 0;
		if (!is_plain_and_fits(layout, h->end - h->sp)) {
			if (layout.type != STOP_FRAME || h->sp + layout.bytes != h->end)
				return 0;
			take_stg_frame(s, frame, FRAME_PLUMBING);
			return !return_to_scheduler(s);
		}
		h->sp += layout.bytes;
		h->frames++;
		frame += FRAME_OF_KIND(layout.kind);
		shown |= FRAME_PLUMBING - layout.kind;
		OPAQUE(taken);
		frames[taken % QUICK_STG_FRAMES] = frame;
		s->at.hash = choose(shown, mix(s->at.hash, frame), s->at.hash);
		s->at.depth += shown;
		taken += shown;
		shown = show_plumbing;
	}
	return 1;
}

/* Returns the layout of a return point in s->mapping. Sets s->window.fault if its page has never been touched. */
GLOBAL __u64 find_layout(struct scratch *s, __u64 info)
{
	struct rule_cache *cache = rule_cache_of_cpu();
	if (!s || !cache)
		return 0;
	__u64 key = info + s->mapping.bias + FRAME_OF_KIND(FRAME_STG);
	struct cached_rule *entry = cache_entry(cache, key);
	union layout layout;
	if (is_cached(entry, key, &layout.bits))
		return layout.bits;
	struct info_table table = {};
	__u64 words = 0, type = READ(table, info - sizeof(table)) ? table.type : (s->window.fault = 1);
	if (type != RET_BIG)
		words = table.layout & 63;
	else if (!READ(words, info + table.layout))
		s->window.fault = 1;
	layout.bits = 0;
	if (words < MAX_CHUNK_WORDS &&
	    (type - RET_BCO <= STOP_FRAME - RET_BCO || type - ATOMICALLY_FRAME <= CATCH_STM_FRAME - ATOMICALLY_FRAME || type == ANN_FRAME)) {
		layout.bytes = 8 + 8 * words;
		layout.type = type;
		layout.kind = type <= RET_BIG ? FRAME_STG : FRAME_PLUMBING;
		layout.special = type == RET_BCO || type == RET_FUN || type == UNDERFLOW_FRAME || type == STOP_FRAME;
	}
	/* Code that no file backs has no name that outlasts its process. */
	if (!s->window.fault && !(s->mapping.flags & FILE_NOT_ELF))
		cache_rule(entry, key, layout.bits);
	return layout.bits;
}

/* Between any two instructions, rbp may point a little below the top frame. So a short chain that fails starts again. */
GLOBAL int reject_stg_frame(struct scratch *s)
{
	if (!s)
		return 1;
	struct haskell_walk *h = &s->haskell;
	if (h->frames >= TRUSTED_CHAIN)
		return finish(s, BAD_HASKELL_STACK);
	s->at.hash = h->top_hash;
	s->at.depth = h->top_depth;
	h->frames = 0;
	h->sp = h->top += 8;
	return h->candidates-- && h->sp < h->end ? 0 : finish(s, BAD_HASKELL_STACK);
}

/* Takes one frame whose return point is in s->mapping. */
GLOBAL int step_stg_frame(struct scratch *s, __u64 info)
{
	if (!s)
		return 1;
	struct haskell_walk *h = &s->haskell;
	union layout layout = {.bits = find_layout(s, info)};
	__u64 bytes = layout.bytes, operand = layout.special && layout.type != STOP_FRAME ? read_word(s, h->sp + 8) : 0;
	if (s->window.fault)
		return finish(s, HANDED_OVER);
	if (layout.type == RET_FUN)
		bytes = 8 * (3 + (__u64)(__u32)operand);
	else if (layout.type == RET_BCO)
		bytes = 8 * (2 + (__u64)(__u32)user_word(operand + h->header + BITMAP_IN_BCO));
	/* Exactly the last frame of a chunk is a stop or an underflow frame. */
	if (!bytes || (layout.type >= UNDERFLOW_FRAME && layout.type <= STOP_FRAME ? h->sp + bytes != h->end : h->sp + bytes >= h->end))
		return reject_stg_frame(s);
	h->sp += bytes;
	if (s->mapping.flags & FILE_NOT_ELF) {
		note_address(s);
		h->frames++;
		push_frame(s, info + s->mapping.bias);
	} else {
		take_stg_frame(s, info + s->mapping.bias, layout.kind);
	}
	if (layout.type == STOP_FRAME)
		return return_to_scheduler(s);
	if (layout.type != UNDERFLOW_FRAME)
		return 0;
	h->frames += TRUSTED_CHAIN;
	if (!h->skipped && (s->at.depth >= LEAF_FRAMES || h->frames >= MAX_STG_FRAMES)) {
		h->phase = IN_SKIPPED_CHUNKS;
		h->underflow = info;
		h->top = h->next = h->resume = operand;
		return 0;
	}
	return is_new_in_chain(operand, &h->landmark, &h->chunks) && open_chunk(s, operand) && h->sp < h->end ? 0 : finish(s, BAD_HASKELL_STACK);
}

/* Leaves out all between the leaf end and the frames to come. A frame of zero marks the place. */
INLINE void elide(struct scratch *s)
{
	if (s->at.depth >= LEAF_FRAMES)
		s->at.depth = LEAF_FRAMES - 1;
	push_frame(s, 0);
}

/* Goes from a chunk to the next by its last two words, without a look at its frames. */
GLOBAL int skip_chunk(struct scratch *s)
{
	if (!s)
		return 1;
	struct haskell_walk *h = &s->haskell;
	if (++h->skipped > MAX_SKIPPED_CHUNKS) {
		elide(s);
		return return_to_scheduler(s);
	}
	__u64 last[2];
	if (!is_new_in_chain(h->next, &h->landmark, &h->chunks) || !open_chunk(s, h->next) || !READ(last, h->end - sizeof(last)))
		return finish(s, BAD_HASKELL_STACK);
	if (h->end - h->sp >= ROOT_END_BYTES)
		h->resume = h->next;
	h->next = last[1];
	if (last[0] == h->underflow)
		return 0;
	if (h->resume != h->top)
		elide(s);
	h->phase = IN_STG_FRAMES;
	h->chunks = h->landmark = 0;
	return open_chunk(s, h->resume) ? 0 : finish(s, BAD_HASKELL_STACK);
}

/* Cost centres are static data, so a frame names one by its place in a file. */
GLOBAL int find_data(struct scratch *s, __u64 address)
{
	if (!s || !find_area(s, address) || !AREA(s, vm_file))
		return 0;
	struct file_key key = {};
	read_file_key((void *)AREA(s, vm_file), &key);
	struct file_state *state = bpf_map_lookup_elem(&files, &key);
	if (!state)
		return 0;
	struct haskell_walk *h = &s->haskell;
	h->data_start = AREA(s, vm_start);
	h->data_size = AREA(s, vm_end) - h->data_start;
	h->data_bias = ((__u64)state->id << 32) + AREA(s, vm_pgoff) * PAGE_BYTES - h->data_start;
	return 1;
}

GLOBAL int step_cost_centre(struct scratch *s)
{
	if (!s)
		return 1;
	struct haskell_walk *h = &s->haskell;
	struct cost_centre_stack top;
	/* Each entry states its depth, so garbage shows at once and the walk ends. */
	if (!READ(top, h->next) || top.depth >= MAX_COST_CENTRES || (h->frames && top.depth != h->frames - 1) || !top.parent != !top.depth)
		return finish(s, BAD_HASKELL_STACK);
	if (top.centre - h->data_start >= h->data_size && !find_data(s, top.centre))
		return finish(s, BAD_HASKELL_STACK);
	push_frame(s, top.centre + h->data_bias + FRAME_OF_KIND(FRAME_COST_CENTRE));
	h->frames = top.depth;
	h->next = top.parent;
	return top.parent ? 0 : return_to_scheduler(s);
}

INLINE int step_haskell(struct scratch *s)
{
	struct haskell_walk *h = &s->haskell;
	if (h->phase == IN_COST_CENTRES)
		return step_cost_centre(s);
	if (h->phase == IN_SKIPPED_CHUNKS)
		return skip_chunk(s);
	if (step_stg_quickly(s))
		return 0;
	__u64 info = read_word(s, h->sp);
	if (s->window.fault)
		return finish(s, BAD_HASKELL_STACK);
	if (info % 8 || !may_be_address(info) || info - GHC_HEAP < GHC_HEAP_BYTES)
		return reject_stg_frame(s);
	int result = find_mapping(s, info);
	if (result == NO_ROOM)
		return finish(s, OVER_BUDGET);
	return result == FOUND ? step_stg_frame(s, info) : reject_stg_frame(s);
}
