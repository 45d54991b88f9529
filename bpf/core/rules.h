/* From a frame to its rule: the cache, then the file's table, then what user space has derived. */
#pragma once

#include "scratch.h"
#include "table.h"

#define RULE_CACHE_BITS 15
#define CPUS_PER_RULE_CACHE 8
#define EXACT_SPREAD 3
#define MAX_SLABS 1024
#define MAX_LEARNED_RULES 16384

/* CPUs share entries without a lock. The check mixes frame and rule, so a torn entry is a miss. */
struct cached_rule {
	__u64 check, rule;
};

struct rule_cache {
	struct cached_rule entries[1 << RULE_CACHE_BITS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); /* for its alignment */
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct rule_cache));
} rule_caches SEC(".maps");

/* Tables lie in a few large arrays, because each update of a map of maps waits for an RCU grace period. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_SLABS);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_ARRAY);
		__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
		__uint(max_entries, 1);
		__uint(key_size, sizeof(__u32));
		__uint(value_size, sizeof(struct table_line));
	});
} slabs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_LEARNED_RULES);
	__type(key, __u64);
	__type(value, struct rule);
} learned SEC(".maps");

union rule_bits {
	struct rule rule;
	__u64 bits;
};

INLINE struct rule_cache *rule_cache_of_cpu(void)
{
	__u32 index = bpf_get_smp_processor_id() / CPUS_PER_RULE_CACHE;
	return bpf_map_lookup_elem(&rule_caches, &index);
}

/* Neighbours in a file stay neighbours, so that a stack touches few lines and pages of the cache. */
INLINE struct cached_rule *cache_entry(struct rule_cache *cache, __u64 frame)
{
	__u64 index = (frame >> 3) + ((frame >> 16) * GOLDEN >> (64 - RULE_CACHE_BITS));
	return &cache->entries[index % (1 << RULE_CACHE_BITS)];
}

/* Calls are some bytes apart, but a hot loop is interrupted at each of its instructions, so those are spread out. */
INLINE struct cached_rule *rule_entry(struct scratch *s, struct rule_cache *cache, __u64 frame)
{
	return cache_entry(cache, frame << (EXACT_SPREAD * s->at.exact & 3));
}

INLINE int is_cached(struct cached_rule *entry, __u64 frame, __u64 *bits)
{
	*bits = *(volatile __u64 *)&entry->rule;
	return (entry->check ^ *bits * GOLDEN) == frame;
}

INLINE void cache_rule(struct cached_rule *entry, __u64 frame, __u64 bits)
{
	entry->rule = bits;
	entry->check = frame ^ bits * GOLDEN;
}

/* Returns the rule that the table of s->mapping has for a frame. File ids are not reused, so it is cached for good. */
GLOBAL __u64 load_rule(struct scratch *s, __u64 frame)
{
	struct rule_cache *cache = rule_cache_of_cpu();
	if (!s || !cache || !(s->mapping.flags & FILE_HAS_TABLE))
		return 0;
	union rule_bits found = {};
	__u32 index = s->mapping.slab;
	void *slab = bpf_map_lookup_elem(&slabs, &index);
	if (slab)
		table_find(slab, s->mapping.first_line, frame, &found.rule);
	cache_rule(rule_entry(s, cache, frame), frame, found.bits);
	return found.bits;
}

/* Sets s->rule for a frame in s->mapping. */
INLINE void find_rule(struct scratch *s, __u64 frame)
{
	union rule_bits found;
	struct rule_cache *cache = rule_cache_of_cpu();
	if (!cache || !is_cached(rule_entry(s, cache, frame), frame, &found.bits))
		found.bits = load_rule(s, frame);
	s->rule = found.rule;
}

INLINE void find_learned_rule(struct scratch *s, __u64 frame)
{
	union rule_bits *found = bpf_map_lookup_elem(&learned, &frame);
	struct rule_cache *cache = rule_cache_of_cpu();
	if (found && cache) {
		s->rule = found->rule;
		cache_rule(rule_entry(s, cache, frame), frame, found->bits);
	}
}
