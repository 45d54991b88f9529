/* Reading the user stack. One helper call costs as much as ten frames, so it is read a window at a time. */
#pragma once

#include "scratch.h"

INLINE __u64 page_end(__u64 address) { return (address | (PAGE_BYTES - 1)) + 1; }

/* The window stops at the end of the page, since the next one may be absent and BPF cannot fault it in. */
INLINE int move_window(struct scratch *s, __u64 address)
{
	__u64 size = page_end(address + 7) - address;
	OPAQUE(size);
	if (size > WINDOW_BYTES)
		size = WINDOW_BYTES;
	int moved = bpf_probe_read_user(s->window, size, (void *)address) == 0;
	s->window_start = address;
	s->window_size = moved ? size : 0;
	return moved;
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
