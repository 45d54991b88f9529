/* Thread-local variables, under each of the ways in which a linker lets code reach one. runtimes/local_x86.go does the same. */
#pragma once

#include "../local.h"
#include "../memory.h"
#include "thread.h"

/* A thread's vector of blocks says how long it is: before its first entry in glibc, and in that entry in musl. */
INLINE __u64 local_in_module(struct thread_local *local, __u64 module, __u64 offset)
{
	__u64 vector = user_word(thread_pointer() + 8), entry = local->is_musl ? 8 : 16;
	if (!module || module > user_word(local->is_musl ? vector : vector - entry))
		return 0;
	/* glibc makes a block when the thread first uses it. */
	__u64 block = user_word(vector + entry * module);
	return may_be_address(block) ? block + offset + local->shift : 0;
}

/* Returns zero if the thread has no such variable yet, or the loader has not filled the slot. */
INLINE __u64 local_address(struct thread_local *local, __u64 bias)
{
	if (local->access == LOCAL_FIXED)
		return thread_pointer() + local->shift;
	__u64 slot[2] = {};
	if (bpf_probe_read_user(slot, local->access == LOCAL_OFFSET ? 8 : 16, (void *)bias + local->slot))
		return 0;
	if (local->access == LOCAL_OFFSET || local->access == LOCAL_DESCRIPTOR) {
		__s64 word = local->access == LOCAL_OFFSET ? slot[0] : slot[1];
		if (word < 0)
			return thread_pointer() + word + local->shift;
		if (local->access == LOCAL_OFFSET || !may_be_address(word) || !READ(slot, word))
			return 0;
	}
	return local_in_module(local, slot[0], local->access == LOCAL_OWN_MODULE ? 0 : slot[1]);
}

/* Reads a variable of the current thread, given the bias of its file. Returns zero if there is none. */
GLOBAL __u64 thread_local_word(struct thread_local *local, __u64 bias) { return local ? user_word(local_address(local, bias)) : 0; }
