/*
 * Which runtimes an address space has, and where. A build is described once for its file, so a new process needs
 * nothing from user space: the walk notes an instance when it first meets a mapping of such a file.
 */
#pragma once

#include "rules.h"

#define MAX_RUNTIME_FILES 256

/* By file id. User space writes an entry before it sets FILE_HAS_RUNTIME, and never changes it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_RUNTIME_FILES);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct runtime_file));
} runtime_files SEC(".maps");

INLINE struct runtime_file *runtime_file_of(__u32 id) { return bpf_map_lookup_elem(&runtime_files, &id); }

/* Copies the process's build into a runtime's walk, where it stays until another file is met. Gives whether it is known. */
#define LOAD_BUILD(s, name) \
	({ \
		__u32 id = (s)->space.instances[RUNTIME_##name].file; \
		struct runtime_file *other = (s)->name.file == id ? 0 : runtime_file_of(id); \
		if (other) { \
			(s)->name.build = other->build.name; \
			(s)->name.file = id; \
		} \
		(s)->name.file == id; \
	})

INLINE int is_present(struct scratch *s, enum runtime runtime) { return s->space.present >> runtime & 1; }

/* A memo is a word worth keeping. It lies in the rule cache, and may be gone at any time. A key's low 4 bits are lost. */
INLINE __u64 memo_key(__u64 key) { return key >> 4 | FRAME_OF_KIND(FRAME_MEMO); }

INLINE int memorise(__u64 key, __u64 word)
{
	struct rule_cache *cache = rule_cache_of_cpu();
	if (cache)
		cache_rule(cache_entry(cache, memo_key(key)), memo_key(key), word);
	return 0;
}

/* Returns zero if there is no such memo. */
INLINE __u64 recall(__u64 key)
{
	struct rule_cache *cache = rule_cache_of_cpu();
	__u64 word;
	return cache && is_cached(cache_entry(cache, memo_key(key)), memo_key(key), &word) ? word : 0;
}

/* The key of an instance's memo. The shift makes those of an address space neighbours in the cache. */
INLINE __u64 instance_key(struct scratch *s, __u64 runtime) { return (mix(GOLDEN, s->space.id) * MAX_RUNTIMES + runtime) << 7; }

INLINE __u32 file_of_mapping(struct scratch *s) { return (s->mapping.start + s->mapping.bias) >> 32; }

/* Sets a runtime's instance to the file of s->mapping, in the slot and in a memo for the other slots. */
INLINE int set_instance(struct scratch *s, __u64 runtime, __u64 bias)
{
	OPAQUE(runtime);
	if (runtime >= RUNTIME_COUNT)
		return 0;
	s->space.instances[runtime] = (struct instance){bias, file_of_mapping(s)};
	s->space.present |= 1 << runtime;
	/* A bias is a multiple of the page size, and has 47 bits. */
	return memorise(instance_key(s, runtime), bias / PAGE_BYTES << FILE_ID_BITS | file_of_mapping(s));
}

/* Finds which runtime the file of s->mapping holds, and its bias, and sets that instance. */
GLOBAL int note_instance(struct scratch *s)
{
	if (!s)
		return 0;
	__u64 first = s->mapping.start + s->mapping.bias;
	struct runtime_file *file = runtime_file_of(file_of_mapping(s));
	if (!file)
		return 0;
	__u64 segment = 0;
	/* The mapping starts at a page, which may be before its segment does. */
#pragma nounroll
	while (segment < CODE_SEGMENTS - 1 && (__u32)first >= file->head.ends[segment])
		segment++;
	return set_instance(s, file->head.runtime, s->mapping.start - (__u32)first - file->head.shifts[segment]);
}

/* Takes the instances from their memos, since a walk can meet a JIT's code before it has met the runtime's own file. */
GLOBAL int recall_instances(struct scratch *s)
{
	if (!s)
		return 0;
	s->space.is_recalled = 1;
#pragma nounroll
	for (__u64 runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
		__u64 word = recall(instance_key(s, runtime));
		if (word && !(s->space.present >> runtime & 1)) {
			s->space.instances[runtime] = (struct instance){(word >> FILE_ID_BITS) * PAGE_BYTES, word & ((1 << FILE_ID_BITS) - 1)};
			s->space.present |= 1 << runtime;
		}
	}
	return 0;
}

/* Returns the line number at an address. It is read once in an epoch for the code that has a print. */
INLINE __u32 line_at(struct scratch *s, __u64 address, __u32 print)
{
	__u64 key = mix(s->who.process + s->epoch, print) + (address << 4);
	__u32 line = recall(key);
	if (!line && !bpf_probe_read_user(&line, sizeof(line), (void *)address))
		memorise(key, line);
	return line;
}
