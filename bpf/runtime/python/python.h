/* Walking CPython's chain of frames, which lies beside the native stack. chain.go does the same in Go. */
#pragma once

#include "../../core/instances.h"
#include "../../core/window.h"
#include "code.h"

/* The code of the frame that stands for a wait for the GIL. */
#define PYTHON_GIL_WAIT 1
/* From 3.14 on the low bits of a frame's code say how the reference is counted. */
#define PYTHON_TAG_BITS 3
/* From 3.11 on a caller's frame lies just below its callee's, so one read serves many. */
#define PYTHON_READ_BEHIND 3072
#define PYTHON_RECORD_BYTES 24
/* A thread whose state is known looks for further interpreters in one sample of so many. */
#define PYTHON_SEARCH_EVERY 16

/* A thread that has passed a part of the GIL to futex is waiting for it. */
INLINE void python_note_gil(struct scratch *s, __u64 interpreter)
{
	struct python_build *b = &s->python.build;
	__u64 futex = s->stack.kernel_depth ? awaited_futex() : 0;
	if (!futex || s->script.links)
		return;
	__u64 gil = b->gil_in_runtime ? s->space.instances[RUNTIME_python].bias + b->runtime + b->gil_in_runtime
				      : user_word(interpreter + b->interpreter_gil);
	if (futex - gil < b->gil_bytes)
		push_link(s, RUNTIME_python, PYTHON_GIL_WAIT, 0, 0);
}

/* In 3.11 and 3.12 each call of the loop keeps a _PyCFrame on the C stack. The outermost record is not one of them. */
GLOBAL int python_open_record(struct scratch *s, __u64 record)
{
	if (!s)
		return 0;
	struct python_walk *p = &s->python;
	p->record = record;
	p->frame = p->outer_record = 0;
	__u64 at = record - s->window.start;
	void *words = p->text;
	if (is_in_window(s, at, PYTHON_RECORD_BYTES)) {
		OPAQUE(at);
		words = s->window.bytes + at % WINDOW_BYTES;
	} else if (!may_be_address(record) || !python_read(words, record, PYTHON_RECORD_BYTES)) {
		return 0;
	}
	p->frame = FIELD(__u64, words, p->build.run_frame);
	p->outer_record = FIELD(__u64, words, p->build.run_previous);
	return 0;
}

INLINE int python_has_records(struct python_walk *p) { return p->build.run_previous != 0; }

/* Starts on a thread state if it is this thread's and has frames. It is known by its pthread_t, the thread pointer. */
GLOBAL int python_try_thread(struct scratch *s, __u64 thread)
{
	if (!s)
		return 0;
	struct python_walk *p = &s->python;
	p->thread = p->code = 0;
	if (!may_be_address(thread) || !python_read(p->header, thread, p->build.thread_bytes))
		return 0;
	p->thread = FIELD(__u64, p->header, p->build.next_thread);
	if (FIELD(__u64, p->header, p->build.thread_id) != p->self)
		return 0;
	p->frame = FIELD(__u64, p->header, p->build.thread_frame);
	if (python_has_records(p)) {
		python_open_record(s, p->frame);
		/* A record that has yet to be filled in may hold anything. */
		p->frame = p->outer_record ? p->frame ?: 1 : 0;
	}
	if (!p->frame)
		return 0;
	/* A thread state names its interpreter just after the next state. */
	python_note_gil(s, FIELD(__u64, p->header, p->build.next_thread + 8));
	p->thread = p->landmark = p->steps = 0;
	p->is_first_run = 1;
	p->first_link = p->run_link = s->script.links;
	p->first_hash = s->script.hash;
	return 1;
}

INLINE __u64 python_memo_key(struct scratch *s) { return mix(mix(s->who.process, s->python.self), RUNTIME_python); }

/* A thread has a state in each interpreter that it has entered, and the list has the newest interpreter first. */
GLOBAL int python_search(struct scratch *s)
{
	if (!s)
		return 1;
	struct python_walk *p = &s->python;
	__u64 thread = p->thread;
	if (!p->has_searched && s->script.links == p->first_link) {
		p->next_interpreter = user_word(s->space.instances[RUNTIME_python].bias + p->build.runtime + p->build.interpreters);
		p->has_searched = p->is_only_interpreter = 1;
	} else if (!thread) {
		if (!p->next_interpreter)
			return 1;
		p->thread = user_word(p->next_interpreter + p->build.threads);
		p->next_interpreter = user_word(p->next_interpreter + p->build.next_interpreter);
		p->is_only_interpreter &= !p->next_interpreter;
	} else if (python_try_thread(s, thread)) {
		memorise(python_memo_key(s), p->is_only_interpreter ? thread : 0);
	}
	return 0;
}

/*
 * Ends a run, given the frame after it. The loop links a record before it fills it in, so the first may hold garbage,
 * or the frame of an earlier call that does not lead to the next record's. Then it is passed over.
 */
GLOBAL int python_end_run(struct scratch *s, __u64 anchor, __u64 next, int is_sound)
{
	if (!s)
		return 1;
	struct python_walk *p = &s->python;
	int is_first = p->is_first_run;
	p->is_first_run = 0;
	p->frame = next;
	if (python_has_records(p)) {
		anchor = p->record;
		python_open_record(s, p->outer_record);
		__u32 frames = s->script.links - p->first_link;
		int is_unfilled = is_first && (is_sound ? p->frame != next && frames <= 1 : !frames);
		is_sound &= p->frame == next;
		if (!p->outer_record)
			p->frame = 0;
		if (is_unfilled) {
			s->script.links = p->first_link;
			s->script.hash = p->first_hash;
			p->landmark = p->steps = 0;
			return 0;
		}
	}
	if (s->script.links != p->run_link)
		end_run(s, RUNTIME_python, anchor);
	p->run_link = s->script.links;
	return is_sound ? 0 : break_chain(s);
}

/* Returns where the frame's first bytes are in the window, or a number past its end. */
INLINE __u64 python_bring_frame(struct scratch *s)
{
	struct python_walk *p = &s->python;
	__u64 frame = p->frame, end = frame + p->build.frame_bytes, start = frame;
	if (frame >= s->window.start && end <= s->window.start + s->window.size)
		return frame - s->window.start;
	if (p->build.minor >= 11)
		start -= frame % PAGE_BYTES < PYTHON_READ_BEHIND ? frame % PAGE_BYTES : PYTHON_READ_BEHIND;
	return may_be_address(frame) && fill_window(s, start, end) ? frame - start : WINDOW_BYTES;
}

/* The same as positionOf. */
INLINE __u64 python_position(struct python_walk *p, void *frame)
{
	struct python_build *b = &p->build;
	if (b->minor < 11)
		return (((__s64)FIELD(__s32, frame, b->frame_instruction) << (b->minor - 9)) + 2) >> 1;
	__u64 start = p->code + b->code_instructions, copy = b->code_copies ? FIELD(__u32, frame, b->frame_copy) : 0;
	if (copy)
		start = user_word(p->copies + 8 + 8 * copy);
	return (FIELD(__u64, frame, b->frame_instruction) - start + 2) >> 1;
}

/* A return costs a misprediction under the kernel's mitigations, so the common frame takes as few calls as can be. */
INLINE int python_take_frame(struct scratch *s)
{
	struct python_walk *p = &s->python;
	struct python_build *b = &p->build;
	__u64 at = python_bring_frame(s);
	OPAQUE(at);
	if (at >= WINDOW_BYTES || !is_new_in_chain(p->frame, &p->landmark, &p->steps))
		return python_end_run(s, 0, 0, 0);
	void *frame = s->window.bytes + at;
	__u64 previous = FIELD(__u64, frame, b->frame_previous), entry = FIELD(__u8, frame, b->frame_entry);
	/* Such a frame has no code of the program's, and lies on the C stack. */
	if (b->entry_owner && entry >= b->entry_owner)
		return python_end_run(s, p->frame, previous, 1);
	__u64 code = FIELD(__u64, frame, b->frame_code) & ~PYTHON_TAG_BITS;
	if ((!code || code != p->code) && !python_open_code(s, code))
		return python_end_run(s, 0, 0, 0);
	push_link(s, RUNTIME_python, code, p->print, python_position(p, frame));
	p->frame = previous;
	return !previous || b->minor < 11 || (b->minor == 11 && entry) ? python_end_run(s, 0, previous, 1) : 0;
}

INLINE int python_step(struct scratch *s) { return s->python.frame ? python_take_frame(s) : python_search(s); }
LOOP_BODY(python_step)

GLOBAL int python_walk_chain(struct scratch *s)
{
	if (!s || !LOAD_BUILD(s, python))
		return 0;
	struct python_walk *p = &s->python;
	if (p->code_type_owner != s->who.process)
		p->code_type = -1;
	p->code_type_owner = s->who.process;
	p->thread = p->frame = p->file_name = 0;
	p->self = thread_pointer();
	p->next_interpreter = p->has_searched = 0;
	p->first_link = s->script.links;
	/* Each step of the search reads a page that is cold, so its result is kept. */
	if (s->control.claims % PYTHON_SEARCH_EVERY)
		python_try_thread(s, recall(python_memo_key(s)));
	p->thread = 0;
	LOOP(python_step, MAX_CHAIN_STEPS, s);
	if (p->frame)
		break_chain(s);
	return 0;
}

INLINE int python_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_CHAIN && is_present(s, RUNTIME_python))
		python_walk_chain(s);
	return hook == HOOK_COPY_CODE ? python_copy_code(s) : DECLINED;
}
