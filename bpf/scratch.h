/* The memory of one walk, the settings, and the ring buffer. */
#pragma once

#include "ghc.h"
#include "linux.h"
#include "rule.h"
#include "types.h"

#define WINDOW_BYTES 4096
#define CACHED_MAPPINGS 16
#define MAPLE_NODE_WORDS 32
#define NAME_MAX 256
#define GOLDEN 0x9e3779b97f4a7c15ULL

/* The verifier checks a global function once, whatever calls it, and takes its pointers to be possibly null. */
#define GLOBAL __attribute__((noinline))
#define INLINE static __always_inline

/* LOOP(name, times, s) calls name(s) until that returns nonzero. LOOP_BODY(name) must follow its definition. */
#define LOOP_BODY(name) \
	static long name##_again(__u32 turn, struct scratch **s) { return name(*s) != 0; }
#define LOOP(name, times, s) \
	({ \
		struct scratch *pointer = s; \
		bpf_loop(times, name##_again, &pointer, 0); \
	})

/* Keeps the compiler from folding away a bound that the verifier needs to see. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

volatile const __u32 slots_per_cpu = 1;
volatile const __u32 ring_bytes;

/* Where a walk stands. */
struct position {
	__u64 site; /* the next instruction if exact, else the last byte of a call */
	__u64 sp;
	__u64 bp; /* or LOST_BP */
	__u64 hash;
	__u32 depth;
	__u8 exact;
	__u8 unproven; /* reached by a derived rule, and not yet seen to follow a call */
};

/* A range of addresses in the kernel's tree of mappings, and what the tree holds for it. */
struct span {
	__u64 first, last, entry;
};

/* What a sample needs when all goes well comes first, within one page. */
struct scratch {
	struct slot_control control;
	__u32 epoch, pid, namespace_level;
	__u64 namespace;
	__u64 process, owner;
	__u64 announced_owner; /* spares a look at the shared map */
	__u64 registers; /* the address of the thread's saved user registers */
	__u64 first_instruction, first_sp;
	__u64 trampoline; /* of return probes, or zero */

	struct position at;
	/* The quick loop follows only rsp and rbp. While stale is set, the three below hold for checkpoint. */
	struct position checkpoint;
	__u64 bx, r13, r15;
	__u64 signal_context; /* holds the other registers of an exact frame below the top, else zero */
	__u32 careful_depth;  /* the quick loop stays off up to here */
	__u8 stale, fault;
	struct rule rule;

	__u64 mappings_owner;
	__u32 mappings_version, mappings_epoch, mappings_added;
	struct mapping mapping;
	struct mapping mappings[CACHED_MAPPINGS];

	struct haskell_walk haskell;

	__u64 window_start, window_size;
	__u64 stack_end; /* where the window may reach to, if it starts a little below */
	__u8 window[WINDOW_BYTES];

	struct stack_record stack;
	__u64 frames[LEAF_FRAMES + ROOT_FRAMES];

	struct span leaf, span;
	__u64 node[MAPLE_NODE_WORDS];
	__u64 area[32]; /* a struct vm_area_struct */

	struct {
		struct dentry *dentry, *root_dentry;
		struct vfsmount *mount, *root_mount;
		__u32 size, size_in_root;
		__u8 text[PATH_BYTES + NAME_MAX];
	} path;

	/* Set while the slot describes a thread other than the current one. */
	__u64 other_task;
	__u32 other_tid;

	__u64 cursor, bound;
	__u32 listed, turns;
	struct memory_record memory;
	__u8 bytes[PAGE_BYTES];

	struct tally tallies[2][TALLIES] __attribute__((aligned(PAGE_BYTES)));
};

/* A sample can interrupt a probe's walk, and a probe can be preempted, so each CPU has several slots. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct scratch));
} slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PAGE_BYTES);
} ring SEC(".maps");

INLINE __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * GOLDEN;
	return hash ^ hash >> 29;
}

/* first ? a : b without a branch, where first is 0 or 1. */
INLINE __u64 choose(__u64 first, __u64 a, __u64 b)
{
	OPAQUE(first);
	return b ^ ((a ^ b) & -first);
}

INLINE struct scratch *slot_of_cpu(__u32 nth)
{
	__u32 index = bpf_get_smp_processor_id() * slots_per_cpu + nth;
	return bpf_map_lookup_elem(&slots, &index);
}

/* Returns a slot for release() to give back. With none free, it counts the sample as lost and returns null. */
INLINE struct scratch *claim(struct scratch *first)
{
	struct scratch *s = first;
	for (__u32 nth = 1; __sync_val_compare_and_swap(&s->control.busy, 0, 1); nth++) {
		s = nth < slots_per_cpu ? slot_of_cpu(nth) : 0;
		if (!s) {
			__sync_fetch_and_add(&first->control.lost, 1);
			return 0;
		}
	}
	s->control.claims++;
	s->epoch = *(volatile __u32 *)&s->control.epoch;
	return s;
}

INLINE void release(struct scratch *s)
{
	asm volatile("" ::: "memory");
	s->control.busy = 0;
}

/* The task whose mappings and files are looked at. */
INLINE struct task_struct *subject(struct scratch *s) { return (void *)(s->other_task ?: bpf_get_current_task()); }

INLINE __u64 ring_used(void) { return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA); }

/* Waking the reader costs more than a walk, so it sleeps until the ring is an eighth full unless it is urgent. */
INLINE int send(void *record, __u64 size, int urgent)
{
	__u64 wake = urgent || ring_used() > ring_bytes / 8 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	return bpf_ringbuf_output(&ring, record, size, wake) == 0;
}

INLINE __u32 frame_index(__u32 depth) { return depth < LEAF_FRAMES ? depth : LEAF_FRAMES + depth % ROOT_FRAMES; }

INLINE void push_frame(struct scratch *s, __u64 frame)
{
	__u64 index = frame_index(s->at.depth++);
	OPAQUE(index);
	if (index < LEAF_FRAMES + ROOT_FRAMES)
		s->frames[index] = frame;
	s->at.hash = mix(s->at.hash, frame);
}

/* Ends the walk, and the loop that it is returned to. */
INLINE int finish(struct scratch *s, enum outcome outcome)
{
	s->stack.outcome = outcome;
	return 1;
}
