/* Reading the user stack. One helper call costs as much as ten frames, so it is read a window at a time. */
#pragma once

#include "x86_64/thread.h"

INLINE __u64 page_end(__u64 address) { return (address | (PAGE_BYTES - 1)) + 1; }

/* How far below its end a stack is taken to reach. */
#define LARGEST_STACK (64 << 20)

/* Makes the window hold as much of a range as fits, and returns whether that could be read. */
INLINE int fill_window(struct scratch *s, __u64 address, __u64 end)
{
	__u64 size = end - address;
	OPAQUE(size);
	if (size > WINDOW_BYTES)
		size = WINDOW_BYTES;
	int filled = bpf_probe_read_user(s->window.bytes, size, (void *)address) == 0;
	s->window.start = address;
	s->window.size = filled ? size : 0;
	return filled;
}

/*
 * Makes the window start at an address and hold at least so many bytes. BPF cannot fault a page in, so the window
 * runs on into the next page only within the thread's own stack, and only until that has failed once.
 */
INLINE int slide_window(struct scratch *s, __u64 address, __u64 bytes)
{
	if (s->window.stack_end - (address + bytes) < LARGEST_STACK) {
		if (fill_window(s, address, s->window.stack_end))
			return 1;
		s->window.stack_end = 0;
	}
	return fill_window(s, address, page_end(address + bytes - 1));
}

/* Whether so many bytes lie in the window from an offset on. If they don't, one of the two terms wraps or is too large. */
INLINE int is_in_window(struct scratch *s, __u64 offset, __u64 bytes) { return (offset | (s->window.size - bytes - offset)) < WINDOW_BYTES; }

INLINE int move_window(struct scratch *s, __u64 address) { return slide_window(s, address, 8); }

/* The first thread's stack ends at its arguments, and another's at its thread control block. */
INLINE void reset_window(struct scratch *s, struct task_struct *task, struct mm_struct *mm)
{
	s->window.size = 0;
	s->window.stack_end = mm->start_stack;
	if (s->window.stack_end - s->at.sp >= LARGEST_STACK)
		s->window.stack_end = thread_pointer_of(task);
}

/* Returns zero and sets s->window.fault if the word cannot be read. */
GLOBAL __u64 read_word(struct scratch *s, __u64 address)
{
	if (!s)
		return 0;
	__u64 at = address - s->window.start;
	if (at <= WINDOW_BYTES - 8 && at + 8 <= s->window.size)
		return *(__u64 *)(s->window.bytes + at);
	if (move_window(s, address))
		return *(__u64 *)s->window.bytes;
	s->window.fault = 1;
	return 0;
}
