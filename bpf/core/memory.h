/* Single reads of the process's memory, which leave the window where it is. BPF cannot fault a page in. */
#pragma once

#include "scratch.h"

#define READ(into, address) (bpf_probe_read_user(&(into), sizeof(into), (void *)(address)) == 0)

/* Reading what is no address costs a fault. */
INLINE int may_be_address(__u64 word) { return word >> 16 && !(word >> 47); }

/* Returns zero if the word cannot be read. */
GLOBAL __u64 user_word(__u64 address)
{
	__u64 word;
	return may_be_address(address) && READ(word, address) ? word : 0;
}

/* Brent's test for a cycle, which garbage can hold. Both words start at zero. */
INLINE int is_new_in_chain(__u64 address, __u64 *landmark, __u64 *steps)
{
	if (address == *landmark)
		return 0;
	if (!(*steps & (*steps + 1)))
		*landmark = address;
	++*steps;
	return 1;
}
