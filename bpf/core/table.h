/* Looks a rule up in a file's table. unwindtables writes the tables and reads them in the same way.
 *
 * A table is a sequence of cache lines, numbered from its header. The file is cut into spans of 32 kB, and the
 * lines after the header are the root nodes of the spans, in order. A node leads to leaves, or in very dense code to
 * a second level of nodes. A leaf leads to runs: the few rules of a prologue, an epilogue or a function's body,
 * stored once for all the places that have them. So a look-up touches four lines, of which the header and most runs
 * are shared by the whole file.
 */
#pragma once

#include <linux/types.h>

#include <bpf/bpf_helpers.h>

#include "rule.h"

#define TABLE_SPAN_BITS 15

/* Keys are offsets in the span, and sorted. Unused keys and starts have all their bits set. */
struct table_line {
	union {
		struct {
			__u32 first_span;
			__u32 spans;
		} header;
		struct {
			__u16 keys[30]; /* where each child but the first starts */
			__u32 children; /* the first child's line << 1, | 1 if they are nodes; 0 in a span with no rows */
		} node;
		struct {
			__u16 keys[16];
			__u16 runs[16]; /* how many lines before the leaf */
		} leaf;
		struct {
			__u8 starts[8]; /* from the run's key */
			struct rule rules[7];
		} run;
	};
};

_Static_assert(sizeof(struct table_line) == 64, "a line is a cache line");

/* 1 if start <= key, else 0. The first barrier keeps clang from making it a branch, which the verifier would follow
 * both ways and the CPU would mispredict. The second keeps sums from becoming ORs, whose bounds Linux 6.1 loses. */
static __always_inline __u64 table_reached(__u64 start, __u64 key)
{
	__u64 difference = start - key - 1;

	asm volatile("" : "+r"(difference));
	difference >>= 63;
	asm volatile("" : "+r"(difference));
	return difference;
}

/* How many of 15 keys are at most key. */
static __always_inline __u64 table_rank(const __u16 *keys, __u64 key)
{
	__u64 rank = table_reached(keys[7], key) << 3;

	rank += table_reached(keys[rank + 3], key) << 2;
	rank += table_reached(keys[rank + 1], key) << 1;
	return rank + table_reached(keys[rank], key);
}

static __always_inline __u32 table_child(const struct table_line *line, __u64 key)
{
	__u64 half = table_reached(line->node.keys[14], key) * 15;

	return (line->node.children >> 1) + half + table_rank(line->node.keys + half, key);
}

static __always_inline const struct table_line *table_line_at(void *slab, __u32 index)
{
	return bpf_map_lookup_elem(slab, &index);
}

/* Gives RULE_NONE where no row covers the file offset. */
static __always_inline void table_find(void *slab, __u32 first_line, __u32 offset, struct rule *out)
{
	const struct table_line *line = table_line_at(slab, first_line);
	__u64 key = offset & ((1 << TABLE_SPAN_BITS) - 1);

	*out = (struct rule){};
	if (!line)
		return;
	__u32 span = (offset >> TABLE_SPAN_BITS) - line->header.first_span;
	if (span >= line->header.spans)
		return;

	line = table_line_at(slab, first_line + 1 + span);
	if (!line || !line->node.children)
		return;
	if (line->node.children & 1) {
		line = table_line_at(slab, first_line + table_child(line, key));
		if (!line)
			return;
	}

	__u32 leaf = first_line + table_child(line, key);
	line = table_line_at(slab, leaf);
	if (!line)
		return;
	__u64 entry = table_rank(line->leaf.keys + 1, key);
	__u64 distance = key - line->leaf.keys[entry];

	line = table_line_at(slab, leaf - line->leaf.runs[entry]);
	if (!line)
		return;
	/* Every start in use is below 128, so a greater distance may stand as 127. */
	distance = (distance | table_reached(128, distance) * 127) & 127;
	__u64 row = table_reached(line->run.starts[3], distance) * 3;
	row += table_reached(line->run.starts[row + 2], distance) << 1;
	row += table_reached(line->run.starts[row + 1], distance);
	*out = line->run.rules[row];
}
