/* The address of a thread-local variable, under each of the ways in which a linker lets code reach it. */
#pragma once

#include "../../core/memory.h"
#include "../../core/x86_64/thread.h"

/* A thread's vector of blocks says how long it is: before its first entry in glibc, and in that entry in musl. */
INLINE __u64 otel_in_module(struct otel_build *build, __u64 module, __u64 offset)
{
	__u64 vector = user_word(thread_pointer() + 8), entry = build->is_musl ? 8 : 16;
	if (!module || module > user_word(build->is_musl ? vector : vector - entry))
		return 0;
	/* glibc makes a block when the thread first uses it. */
	__u64 block = user_word(vector + entry * module);
	return may_be_address(block) ? block + offset + build->shift : 0;
}

/* Returns zero if the thread has no such variable yet, or the loader has not filled the slot. */
INLINE __u64 otel_variable(struct otel_build *build, __u64 bias)
{
	if (build->access == OTEL_FIXED)
		return thread_pointer() + build->shift;
	__u64 slot[2] = {};
	if (bpf_probe_read_user(slot, build->access == OTEL_OFFSET ? 8 : 16, (void *)bias + build->slot))
		return 0;
	if (build->access == OTEL_OFFSET || build->access == OTEL_DESCRIPTOR) {
		__s64 word = build->access == OTEL_OFFSET ? slot[0] : slot[1];
		if (word < 0)
			return thread_pointer() + word + build->shift;
		if (build->access == OTEL_OFFSET || !may_be_address(word) || !READ(slot, word))
			return 0;
	}
	return otel_in_module(build, slot[0], build->access == OTEL_OWN_MODULE ? 0 : slot[1]);
}
