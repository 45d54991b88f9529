/* What user space has been sent already. */
#pragma once

#include "scratch.h"

volatile const __u32 seen_mask;

/* Direct-mapped. An entry is an id plus the epoch in which it was sent. A collision only sends something twice. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} seen SEC(".maps");

INLINE __u64 *seen_entry(__u64 id)
{
	__u32 index = id >> 32 & seen_mask;
	return bpf_map_lookup_elem(&seen, &index);
}
