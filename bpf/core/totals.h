/* For HOOK_WEIGH: how much of a running total that a process keeps has been given to stacks. */
#pragma once

#include "scratch.h"

#define MAX_TOTALS 2048

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_TOTALS);
	__type(key, __u64);
	__type(value, __u64);
} totals_taken SEC(".maps");

/*
 * Returns what a total has grown by since it was last taken, if that is enough, and else lets it gather. The first
 * sight of a total only notes it. One thread at a time may use the totals of a keeper, which is any address.
 */
GLOBAL __u64 take_growth(struct scratch *s, __u64 keeper, __u64 total, __u64 least)
{
	if (!s)
		return 0;
	__u64 key = mix(s->who.process, keeper), *taken = bpf_map_lookup_elem(&totals_taken, &key);
	if (!taken || *taken > total) {
		bpf_map_update_elem(&totals_taken, &key, &total, BPF_ANY);
		return 0;
	}
	__u64 growth = total - *taken;
	if (growth < least)
		return 0;
	*taken = total;
	return growth;
}

/* Notes that a total is about to grow by what has a stack of its own. */
GLOBAL int leave_out_of_total(struct scratch *s, __u64 keeper, __u64 amount)
{
	if (!s)
		return 0;
	__u64 key = mix(s->who.process, keeper), *taken = bpf_map_lookup_elem(&totals_taken, &key);
	if (taken)
		*taken += amount;
	return 0;
}
