/* Reading the user stack. One helper call costs as much as ten frames, so it is read a window at a time. */
#pragma once

#include "scratch.h"

INLINE __u64 page_end(__u64 address) { return (address | (PAGE_BYTES - 1)) + 1; }

/* How far below its end a stack is taken to reach. */
#define LARGEST_STACK (64 << 20)

INLINE int fill_window(struct scratch *s, __u64 address, __u64 end)
{
	__u64 size = end - address;
	OPAQUE(size);
	if (size > WINDOW_BYTES)
		size = WINDOW_BYTES;
	int filled = bpf_probe_read_user(s->window, size, (void *)address) == 0;
	s->window_start = address;
	s->window_size = filled ? size : 0;
	return filled;
}

/*
 * Makes the window start at an address and hold at least so many bytes. BPF cannot fault a page in, so the window
 * runs on into the next page only within the thread's own stack, and only until that has failed once.
 */
INLINE int slide_window(struct scratch *s, __u64 address, __u64 bytes)
{
	if (s->stack_end - (address + bytes) < LARGEST_STACK) {
		if (fill_window(s, address, s->stack_end))
			return 1;
		s->stack_end = 0;
	}
	return fill_window(s, address, page_end(address + bytes - 1));
}

INLINE int move_window(struct scratch *s, __u64 address) { return slide_window(s, address, 8); }

/* The first thread's stack ends at its arguments, and another's at its thread control block. */
INLINE void reset_window(struct scratch *s, struct task_struct *task, struct mm_struct *mm)
{
	s->window_size = 0;
	s->stack_end = mm->start_stack;
	if (s->stack_end - s->at.sp >= LARGEST_STACK)
		s->stack_end = task->thread.fsbase;
}

/* Returns zero and sets s->fault if the word cannot be read. */
GLOBAL __u64 read_word(struct scratch *s, __u64 address)
{
	if (!s)
		return 0;
	__u64 at = address - s->window_start;
	if (at <= WINDOW_BYTES - 8 && at + 8 <= s->window_size)
		return *(__u64 *)(s->window + at);
	if (move_window(s, address))
		return *(__u64 *)s->window;
	s->fault = 1;
	return 0;
}
