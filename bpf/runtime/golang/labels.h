/* The pprof labels of the goroutine that a thread runs. A set of labels never changes once a goroutine has it. */
#pragma once

#include "../../core/context.h"
#include "../../core/instances.h"
#include "step.h"

#define GOLANG_BUCKET_SLOTS 8
/* A lesser byte at the head of a bucket marks a slot that is empty or has moved. */
#define GOLANG_LEAST_HASH 5

struct golang_string {
	__u64 address, size;
};

/* The first words of a slice, or of the runtime's hmap. */
union golang_labels {
	struct {
		__u64 pairs, count, capacity;
	} slice;
	struct {
		__u64 count;
		__u8 flags, log_buckets, unused[6];
		__u64 bucket;
	} map;
};

/* Adds a label, given where its two strings are. */
GLOBAL int golang_add_label(struct scratch *s, __u64 name_at, __u64 value_at)
{
	struct golang_string name, value;
	if (s && READ(name, name_at) && READ(value, value_at)) {
		add_label_text(s, name.address, name.size);
		add_label_text(s, value.address, value.size);
	}
	return 0;
}

/* The runtime's own profiler also takes curg's labels on the system stack and in a signal handler. */
INLINE __u64 golang_labelled_goroutine(struct scratch *s)
{
	__u64 g, curg = s->golang.build.curg;
	bpf_probe_read_kernel(&g, sizeof(g), &((struct user_registers *)s->top.registers)->r14);
	__u64 machine = OF_GOROUTINE(g, machine);
	if (machine && user_word(machine + curg) == g)
		return g;
	machine = OF_GOROUTINE(running_goroutine(s), machine);
	g = user_word(machine + curg);
	return machine && OF_GOROUTINE(g, machine) == machine ? g : 0;
}

GLOBAL int golang_add_labels(struct scratch *s)
{
	if (!s)
		return 0;
	struct golang_walk *w = &s->golang;
	__u32 id = s->space.instances[RUNTIME_golang].file;
	if (w->file != id) {
		struct runtime_file *file = runtime_file_of(id);
		if (!file)
			return 0;
		w->build = file->build.golang;
		w->file = id;
	}
	union golang_labels labels;
	__u64 address = user_word(golang_labelled_goroutine(s) + w->build.labels), hashes;
	if (w->build.in_map)
		address = user_word(address);
	if (!may_be_address(address) || !READ(labels, address))
		return 0;
	if (!w->build.in_map) {
		__u64 count = labels.slice.count;
		if (count > labels.slice.capacity)
			return 0;
#pragma nounroll
		for (__u64 i = 0; i < MAX_LABELS && i < count; i++) {
			__u64 pair = labels.slice.pairs + 2 * i * sizeof(struct golang_string);
			golang_add_label(s, pair, pair + sizeof(struct golang_string));
		}
		return count > MAX_LABELS && note_more_labels(s);
	}
	/* A larger map is in no order, so a part of it would be a different part each time. */
	if (labels.map.log_buckets)
		return note_more_labels(s);
	if (!labels.map.count || !READ(hashes, labels.map.bucket))
		return 0;
#pragma nounroll
	for (__u64 i = 0; i < GOLANG_BUCKET_SLOTS && (__u8)hashes >= GOLANG_LEAST_HASH; i++, hashes >>= 8) {
		__u64 name = labels.map.bucket + sizeof(hashes) + i * sizeof(struct golang_string);
		golang_add_label(s, name, name + GOLANG_BUCKET_SLOTS * sizeof(struct golang_string));
	}
	return 0;
}
