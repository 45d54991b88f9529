/* The memory of one walk, the settings, and the ring buffer. */
#pragma once

#include "linux.h"
#include "rule.h"
#include "types.h"

#define LINE_BYTES 64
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

/* Whose sample it is. count.h and filter.h own it. */
struct who {
	__u32 pid, namespace_level;
	__u64 namespace;
	__u64 process, owner;
	__u64 announced_owner; /* spares a look at the shared map */
	/* Set while the slot describes a thread other than the current one. */
	__u64 other_task;
	__u32 other_tid;
};

/* Where the walk began. walk.h and start.h set it. */
struct top {
	__u64 registers; /* the address of the thread's saved user registers, or zero if it has no user stack */
	__u64 instruction, sp;
	__u64 trampoline; /* of return probes, or zero */
};

/* The registers that the quick loop does not follow. While stale is set, they hold for the checkpoint, not for s->at. */
struct saved {
	struct position checkpoint;
	__u64 bx, r13, r15;
	__u64 signal_context; /* holds the other registers of an exact frame below the top, else zero */
	__u32 careful_depth;  /* the quick loop stays off up to here */
	__u8 stale;
};

/* The last mappings of one address space. mappings.h owns it, and empties it together with s->space. */
struct mappings {
	__u64 owner; /* the address space's id; zero has it emptied before the next walk */
	__u32 version, epoch, added;
	struct mapping recent[CACHED_MAPPINGS];
};

/* What script.h has added to the sample. */
struct script {
	__u64 hash, code;
	__u32 links;
	__u8 in_frames, broken, urgent;
};

/* What context.h has added to it. The texts are in s->labels. */
struct context {
	__u64 hash;
	__u32 count;
	__u8 has_unread;
	__u8 is_offered; /* by a walk, which asks for HOOK_LABEL even where no runtime is_present */
};

/* Which of the process's memory an element of s->viewed holds. view.h owns both. */
#define VIEWS 3
#define VIEW_BYTES 1024
#define VIEWED_OBJECT_BYTES 256
struct view {
	__u64 start, size;
};

/* A hit of a runtime's allocator, for HOOK_WEIGH. */
struct hit {
	__u64 role, operand;
	/* The bytes that it stands for, and the size of the block if it is a single one. */
	__u64 bytes, size;
	__u64 code; /* where the runtime wants the walk to begin, or zero, as it is in every other sample */
};

/* A copy of some of the process's memory. window.h owns it, and it means nothing after the walk. */
struct window {
	__u64 start, size;
	__u64 stack_end; /* where the window may reach to, if it starts a little below */
	__u64 fault;     /* set by a read that fails, and never cleared during a walk */
	__u8 bytes[WINDOW_BYTES] __attribute__((aligned(LINE_BYTES)));
};

/* The rule of the last caller that had its rsp at some place. quick.h owns these. */
#define PLACED_RULES 512
struct placed_rule {
	__u64 frame, rule;
};

/* A range of addresses in the kernel's tree of mappings, and what the tree holds for it. */
struct span {
	__u64 first, last, entry;
};

/* A search of that tree. While leaf has an entry, node is a copy of that leaf, and the next search may start there. */
struct tree {
	struct span leaf, span;
	__u64 node[MAPLE_NODE_WORDS];
	__u64 area[32]; /* a struct vm_area_struct */
};

/* A file's path while files.h climbs it. */
struct climb {
	struct dentry *dentry, *root_dentry;
	struct vfsmount *mount, *root_mount;
	__u32 size, size_in_root;
	__u8 text[PATH_BYTES + NAME_MAX];
};

/* The state of one loop at a time, and room for a record or a large read. Nothing keeps a callee from using it too. */
struct copy {
	__u64 cursor, bound;
	__u32 listed, turns;
	struct memory_record record;
	__u8 bytes[PAGE_BYTES];
};

/* Copies of code objects are many and small, so script.h gathers them. It leaves this empty. */
#define CODE_BATCH_BYTES 2048
struct code_batch {
	__u32 size, last;
	struct record_header header;
	__u8 parts[CODE_BATCH_BYTES + sizeof(struct code_part) + PAGE_BYTES];
};

/*
 * A slot. Whoever has claimed it owns all of it but the control block, and the bank of tallies of the epoch before.
 * What a sample needs when all goes well comes first. A record that is sent in one piece lies before its elements.
 */
struct scratch {
	struct slot_control control;
	__u32 epoch;  /* as of the claim */
	__u8 inside;  /* one more than the runtime that takes the steps, or zero */
	__u8 has_address; /* see note_address */
	__u16 places; /* the mask for an index of placed_rules */
	struct who who;
	struct top top;
	struct position at;
	struct saved saved;
	struct rule rule;       /* of s->at */
	struct mapping mapping; /* the last that was looked up */
	struct script script;
	struct context context;
	struct hit hit;
	struct space space;
	struct mappings mappings;
	struct view views[VIEWS];
	struct tree tree;
	RUNTIME_WALKS
	struct window window;
	struct placed_rule placed_rules[PLACED_RULES] __attribute__((aligned(LINE_BYTES)));

	struct stack_record stack;
	__u64 frames[LEAF_FRAMES + ROOT_FRAMES];
	/* The low half of each frame's stack pointer, for placing a chain. They are kept only where a runtime is present. */
	struct {
		struct record_header header;
		__u32 of_frames[LEAF_FRAMES + ROOT_FRAMES];
	} pointers;
	struct {
		struct chain_record record;
		struct link links[LEAF_LINKS + ROOT_LINKS];
	} chain;
	struct owner_record owner_record;
	struct label_text labels[LABEL_TEXTS];

	__u8 viewed[VIEWS][VIEW_BYTES + VIEWED_OBJECT_BYTES] __attribute__((aligned(LINE_BYTES)));
	struct climb path;
	struct copy copy;
	struct code_batch code;

	/* User space finds these at the very end of a slot, as it finds the control block at the start. */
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

/* Given a CPU's first slot, returns one for release() to give back. With none free it counts a loss, and returns null. */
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
INLINE struct task_struct *subject(struct scratch *s) { return (void *)(s->who.other_task ?: bpf_get_current_task()); }

INLINE __u64 ring_used(void) { return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA); }

/* Waking the reader costs more than a walk, so it sleeps until the ring is an eighth full unless it is urgent. */
INLINE int send(void *record, __u64 size, int urgent)
{
	__u64 wake = urgent || ring_used() > ring_bytes / 8 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	return bpf_ringbuf_output(&ring, record, size, wake) == 0;
}

/* Sends s->copy.record, and so many of s->copy.bytes. */
INLINE int send_bytes(struct scratch *s, enum record_kind kind, __u64 size)
{
	s->copy.record.header = (struct record_header){kind, s->control.index};
	OPAQUE(size);
	return size <= PAGE_BYTES && send(&s->copy.record, sizeof(s->copy.record) + size, 0);
}

/* Where in s->frames the frame at a depth lies. See enum frame_limit. */
INLINE __u32 frame_index(__u32 depth) { return depth < LEAF_FRAMES ? depth : LEAF_FRAMES + depth % ROOT_FRAMES; }

INLINE void push_frame(struct scratch *s, __u64 frame)
{
	__u64 index = frame_index(s->at.depth++);
	OPAQUE(index);
	if (index < LEAF_FRAMES + ROOT_FRAMES) {
		s->frames[index] = frame;
		if (s->space.present)
			s->pointers.of_frames[index] = s->at.sp;
	}
	s->at.hash = mix(s->at.hash, frame);
}

/* Must come with each frame that is an address, which makes the stack one of this process alone. */
INLINE void note_address(struct scratch *s)
{
	s->stack.process = s->who.process;
	s->has_address = 1;
}

/* Forgets what the last stack had besides its native frames. */
INLINE void clear_stack(struct scratch *s)
{
	s->stack.process = s->has_address = 0;
	s->script = (struct script){};
}

/* Ends the walk, and the loop that it is returned to. */
INLINE int finish(struct scratch *s, enum outcome outcome)
{
	s->stack.outcome = outcome;
	return 1;
}
