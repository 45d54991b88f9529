/* From a frame to its rule: the cache, then the file's table, then what user space has derived. */
#pragma once

#include "scratch.h"
#include "table.h"

#define RULE_CACHE_BITS 14
#define CPUS_PER_RULE_CACHE 8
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
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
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

GLOBAL __u64 rule_in_table(__u32 slab_index, __u32 first_line, __u32 offset)
{
	union rule_bits found = {};
	void *slab = bpf_map_lookup_elem(&slabs, &slab_index);
	if (slab)
		table_find(slab, first_line, offset, &found.rule);
	return found.bits;
}

/* Sets s->rule for a frame in s->mapping. File ids are not reused, so a cached rule never goes stale. */
INLINE void find_rule(struct scratch *s, __u64 frame)
{
	union rule_bits found = {};
	struct rule_cache *cache = rule_cache_of_cpu();
	if (cache && s->mapping.flags & FILE_HAS_TABLE) {
		struct cached_rule *entry = cache_entry(cache, frame);
		if (!is_cached(entry, frame, &found.bits)) {
			found.bits = rule_in_table(s->mapping.slab, s->mapping.first_line, frame);
			cache_rule(entry, frame, found.bits);
		}
	}
	s->rule = found.rule;
}

INLINE void find_learned_rule(struct scratch *s, __u64 frame)
{
	union rule_bits *found = bpf_map_lookup_elem(&learned, &frame);
	struct rule_cache *cache = rule_cache_of_cpu();
	if (found && cache) {
		s->rule = found->rule;
		cache_rule(cache_entry(cache, frame), frame, found->bits);
	}
}
