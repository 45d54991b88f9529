/* Memory by stack: the entry points for allocators' probes, and the table of sampled blocks that are live. */
#pragma once

#include "events.h"

/* What a hit means. An allocator's cookie has this in place of the event, and its weight is the site's operand. */
enum site_role {
	SITE_REFILL,  /* the operand is bytes that the stack stands for */
	SITE_RELEASE, /* it is the address of a block that is freed */
	SITE_SAMPLED, /* the preloaded sampler has chosen a block */
	/* Every call of these is probed, and has the size as its operand. */
	SITE_NEW, /* it may throw, which a return probe would make fatal, so its block is not known */
	SITE_MALLOC,
	SITE_CALLOC,
	SITE_REALLOC,
	SITE_POSIX_MEMALIGN,
	SITE_MMAP,
	SITE_MREMAP,
	/* From here on each runtime has OWN_ROLES, for its HOOK_WEIGH. Their blocks are not ours to follow. */
	FIRST_OWN_ROLE = 128,
};
#define OWN_ROLES 4

/* How far below a call of an allocator another may be made, and still count as a part of it. */
#define DEEPEST_NESTING_BYTES 65536

/* Each is the index of an event that counts bytes. The next index counts its objects. */
volatile const __u8 alloc_event = NO_EVENT, heap_event = NO_EVENT;
volatile const __u32 sample_interval = 1;

/* Set while all probes are planted. They come and go one by one, and a missed free would look like a leak. */
volatile __u8 allocations_count;
/* The number of sampled blocks whose frees cannot be seen, and the bytes that they stand for. */
__u64 untracked[2];

struct allocation {
	__u64 address; /* or zero if it is not known */
	__u64 size;    /* or zero if it is no single block */
	__u64 bytes;   /* that it stands for */
};

struct block_key {
	__u64 heap, address;
};

struct block {
	__u64 stack, owner, bytes, objects;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct block_key);
	__type(value, struct block);
} heap_blocks SEC(".maps");

/* The heaps that have had a block and have not ended. User space removes the blocks of the others. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u8);
} heap_ids SEC(".maps");

/* A thread's outermost call of an allocator, from its entry to its return. */
struct call {
	__u64 sp, size;
	__u64 result; /* where the address is stored, if it is not returned */
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct call);
} heap_calls SEC(".maps");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct signal_struct___threads {
	struct {
		int counter;
	} live;
};

#pragma clang attribute pop

/* A heap lasts from a fork or an exec to the next exec or the exit. With execs_since at one, this is the heap before. */
INLINE __u64 heap_id(__u64 execs_since)
{
	struct task_struct *task = bpf_get_current_task_btf();
	return mix(mix(task->tgid, task->group_leader->start_time), task->self_exec_id - execs_since);
}

/* Returns whether it was a sampled block. */
INLINE int release_block(__u64 address)
{
	struct block_key key = {heap_id(0), address};
	/* A look-up takes no lock. */
	return heap_event != NO_EVENT && allocations_count && bpf_map_lookup_elem(&heap_blocks, &key) &&
	       !bpf_map_delete_elem(&heap_blocks, &key);
}

/* Notes a live block for the stack that s has just announced. */
GLOBAL int keep_block(struct scratch *s, __u64 address, __u64 bytes, __u64 objects)
{
	if (!s)
		return 0;
	struct block_key key = {heap_id(0), address};
	struct block block = {s->stack.id, s->who.owner, bytes, objects};
	__u8 one = 1;
	if (!address || (!bpf_map_lookup_elem(&heap_ids, &key.heap) && bpf_map_update_elem(&heap_ids, &key.heap, &one, BPF_ANY)) ||
	    bpf_map_update_elem(&heap_blocks, &key, &block, BPF_ANY)) {
		__sync_fetch_and_add(&untracked[0], 1);
		__sync_fetch_and_add(&untracked[1], bytes);
	}
	return 0;
}

/* A hit that stands for less than the interval is kept by chance, which spares most of the walks. */
INLINE __u64 thin_by_bytes(__u64 bytes)
{
	return bytes >= sample_interval ? bytes : bpf_get_prandom_u32() % sample_interval < bytes ? sample_interval : 0;
}

/* Has a runtime weigh a hit of its own. The allocation comes with the site's operand as its bytes. */
GLOBAL int weigh_hit(struct scratch *s, struct allocation *allocation, __u32 role)
{
	if (!s || !allocation)
		return 0;
	s->hit = (struct hit){role % OWN_ROLES, allocation->bytes};
	ask_runtime(s, (role - FIRST_OWN_ROLE) / OWN_ROLES, HOOK_WEIGH);
	*allocation = (struct allocation){0, s->hit.size, thin_by_bytes(s->hit.bytes)};
	return 0;
}

/* Takes the stack of a sampled allocation, if the budget allows. It is inlined, since Linux 6.1 allows no deeper calls. */
INLINE void take_allocation(struct allocation *allocation, __u32 role)
{
	struct meter *meter = meter_of_cpu();
	struct scratch *s = meter && allocations_count ? begin_sample() : 0;
	if (!s)
		return;
	if (role >= FIRST_OWN_ROLE)
		weigh_hit(s, allocation, role);
	__u32 event = alloc_event != NO_EVENT ? alloc_event : heap_event;
	__u64 now = bpf_ktime_get_boot_ns(), size = allocation->size;
	__u64 bytes = allocation->bytes ? admit(s, meter, event, now) * allocation->bytes : 0;
	if (bytes) {
		/* Rounded at random, so that the total is unbiased. */
		__u64 objects = size ? (bytes + bpf_get_prandom_u32() % size) / size : 0;
		complete_stack(s, 0);
		/* For the heap this only counts the sample. Its values are read from the blocks. */
		report(s, event, alloc_event != NO_EVENT ? bytes : 0, now, 0);
		if (size && announce(s)) {
			if (alloc_event != NO_EVENT)
				add_to_tally(s, s->who.owner, s->stack.id, alloc_event + 1, objects);
			if (heap_event != NO_EVENT && role < FIRST_OWN_ROLE)
				keep_block(s, allocation->address, bytes, objects);
		}
		charge(meter, now);
	}
	s->hit.code = 0;
	release(s);
}

/* Returns whether a block is sampled, and sets the bytes that it would stand for, as sampler/c/choose.h does. */
INLINE int choose_block(struct allocation *allocation)
{
	allocation->bytes = allocation->size > sample_interval ? allocation->size : sample_interval;
	return bpf_get_prandom_u32() % sample_interval < allocation->size;
}

INLINE struct call *call_of_thread(void)
{
	return bpf_task_storage_get(&heap_calls, bpf_get_current_task_btf(), 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* Reservations and stacks are not blocks. The sampler's mmap has the same rule. */
INLINE int maps_a_block(__u64 protection, __u64 flags)
{
	enum { WRITE = 2, FIXED = 0x10, ANONYMOUS = 0x20, NORESERVE = 0x4000, STACK = 0x20000 };
	return protection & WRITE && (flags & (FIXED | ANONYMOUS | NORESERVE | STACK)) == ANONYMOUS;
}

/* Notes a call for its return. One within another, such as calloc's of malloc, is for the same block. */
INLINE void enter_allocator(struct user_registers *registers, __u32 role, __u64 size)
{
	struct call *call = call_of_thread();
	struct task_struct *task = bpf_get_current_task_btf();
	if (!call || (call->sp - registers->sp < DEEPEST_NESTING_BYTES && bpf_core_field_exists(task->utask) &&
		      BPF_CORE_READ(task, utask, return_instances)))
		return;
	if (role == SITE_CALLOC)
		size *= registers->di;
	else if (role == SITE_REALLOC)
		release_block(registers->di);
	else if ((role == SITE_MMAP && !maps_a_block(registers->dx, registers->cx)) || (role == SITE_MREMAP && !release_block(registers->di)))
		size = 0;
	*call = (struct call){registers->sp, size, role == SITE_POSIX_MEMALIGN ? registers->di : 0};
}

REPLACEABLE(on_allocator);
SEC("uprobe")
int on_allocator(struct user_registers *registers)
{
	PASS_ON(on_allocator, registers);
	union cookie cookie = {bpf_get_attach_cookie(registers)};
	__u64 address = bpf_task_pt_regs(bpf_get_current_task_btf());
	bpf_probe_read_kernel(&address, sizeof(address), &address); /* makes it a number to the verifier */
	__u64 operand = weight_of(cookie.word, address);
	struct allocation allocation = {};
	switch (cookie.event) {
	case SITE_REFILL:
	case FIRST_OWN_ROLE ... 255:
		allocation.bytes = cookie.event == SITE_REFILL ? thin_by_bytes(operand) : operand;
		if (alloc_event == NO_EVENT || !allocation.bytes)
			return 1;
		break;
	case SITE_RELEASE:
		release_block(operand);
		return 1;
	case SITE_SAMPLED:
		allocation = (struct allocation){registers->di, registers->si, registers->dx};
		break;
	case SITE_NEW:
		allocation.size = operand;
		if (!choose_block(&allocation))
			return 1;
		break;
	default:
		enter_allocator(registers, cookie.event, operand);
		return 1;
	}
	take_allocation(&allocation, cookie.event);
	return 1;
}

REPLACEABLE(on_allocator_return);
SEC("uprobe")
int on_allocator_return(struct user_registers *registers)
{
	PASS_ON(on_allocator_return, registers);
	struct call *call = call_of_thread();
	if (!call || registers->sp != call->sp + 8)
		return 1;
	call->sp = 0;
	struct allocation allocation = {registers->ax, call->size};
	if (!choose_block(&allocation))
		return 1;
	if (call->result)
		allocation.address = (__u32)allocation.address ? 0 : user_word(call->result);
	if ((__s64)allocation.address > 0)
		take_allocation(&allocation, SITE_MALLOC);
	return 1;
}

SEC("tp_btf/sched_process_exec")
int on_heap_exec(__u64 *arguments)
{
	__u64 heap = heap_id(1);
	bpf_map_delete_elem(&heap_ids, &heap);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_heap_exit(__u64 *arguments)
{
	struct task_struct___signals *task = (void *)bpf_get_current_task_btf();
	struct signal_struct___threads *signal = (void *)task->signal;
	__u64 heap = heap_id(0);
	if (!BPF_CORE_READ(signal, live.counter))
		bpf_map_delete_elem(&heap_ids, &heap);
	return 0;
}
