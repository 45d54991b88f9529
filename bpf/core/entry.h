/*
 * Verifying a runtime's code takes time at every start, so only those that are likely to be met are loaded then. When
 * another is met, the programs are loaded again with it, over the same maps, and the ones that are attached pass each
 * hit on. So no trigger has to be attached twice, and no hit is lost or counted twice.
 */
#pragma once

#include "scratch.h"

volatile const __u8 may_be_replaced;

/* Comes before an entry point that takes stacks. */
#define REPLACEABLE(name) \
	struct { \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY); \
		__uint(max_entries, 1); \
		__type(key, __u32); \
		__type(value, __u32); \
	} name##_next SEC(".maps")

/* Comes first in it. */
#define PASS_ON(name, context) \
	({ \
		if (may_be_replaced) \
			bpf_tail_call(context, &name##_next, 0); \
	})
