/* Time off a CPU: a stack is taken as a thread leaves, and gets its value when the thread is back. */
#pragma once

#include "events.h"

#define TASK_DEAD 0x80
/* Over budget, a thread that left a CPU less than this long ago may borrow the stack that it had then. */
#define BUSY_THREAD_NS 1000000
/* A borrowed stack is too weak a guess for a sleep longer than this. */
#define LONGEST_BORROWED_NS 10000000
/* A wake-up can come while its thread is still leaving the CPU. One from longer before is that of another sleep. */
#define EARLIEST_WAKING_NS 1000000

volatile const __u8 off_cpu_event = NO_EVENT, wall_event = NO_EVENT, with_wakers;
volatile const __u64 min_block;

/* By the task's address, since exec can change a thread's id. Most machines have far fewer threads than it may hold. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct sleep);
} sleeps SEC(".maps");

/* Makes a pointer a number to the verifier. */
INLINE __u64 address_of(void *object)
{
	__u64 address;
	bpf_probe_read_kernel(&address, sizeof(address), &object);
	return address;
}

INLINE struct sleep *sleep_of(struct scratch *s, __u64 task)
{
	struct sleep *sleep = bpf_map_lookup_elem(&sleeps, &task);
	if (sleep)
		return sleep;
	static const struct sleep none = {};
	if (bpf_map_update_elem(&sleeps, &task, &none, BPF_NOEXIST))
		__sync_fetch_and_add(&s->control.lost, 1);
	return bpf_map_lookup_elem(&sleeps, &task);
}

/* Leaves a sleep for user space to count. The end is zero for one that goes on. */
GLOBAL int send_sleep(struct scratch *s, struct sleep *sleep, __u64 task, __u64 end)
{
	if (!s || !sleep)
		return 0;
	struct wake_record record = {{RECORD_WAKE}, *sleep, task, end};
	if (!send(&record, sizeof(record), 0))
		__sync_fetch_and_add(&s->control.lost, 1);
	return 0;
}

INLINE void begin_sleep(struct scratch *s, void *context, __u64 task, __u32 flags)
{
	struct meter *meter = meter_of_cpu();
	struct sleep *sleep = sleep_of(s, task);
	if (!meter || !sleep)
		return;
	__u64 now = bpf_ktime_get_boot_ns();
	int is_busy = now - sleep->start.time < BUSY_THREAD_NS && sleep->epoch == s->epoch &&
		      is_same_but_for_context(sleep->owner, s->who.owner) &&
		      (sleep->flags & SLEEP_PREEMPTED) == flags;
	if (is_busy && thin_out(s, meter, now)) {
		sleep->start.time = now;
		sleep->flags = flags | SLEEP_ASLEEP | SLEEP_BORROWED;
		if (tracing)
			send_sleep(s, sleep, task, 0);
		return;
	}
	take_stack(s, context, 1);
	if (!announce(s)) {
		__sync_fetch_and_add(&s->control.lost, 1);
		return;
	}
	sleep->start.time = now;
	if (tracing)
		note_moment(s, &sleep->start, now);
	sleep->owner = s->who.owner;
	sleep->stack = s->stack.id;
	sleep->epoch = s->epoch;
	asm volatile("" ::: "memory");
	sleep->flags = flags | SLEEP_ASLEEP;
	if (tracing)
		send_sleep(s, sleep, task, 0);
	charge(meter, now);
}

INLINE void count_sleep(struct scratch *s, struct sleep *sleep, __u64 stack, __u64 length)
{
	if (off_cpu_event != NO_EVENT && !(sleep->flags & SLEEP_PREEMPTED))
		add_to_tally(s, sleep->owner, stack, off_cpu_event, length);
	if (wall_event != NO_EVENT)
		add_to_tally(s, sleep->owner, stack, wall_event, length);
}

/* Counts a part of a sleep under a split. The kind is that of the sleep's waker, or one that has no stack. */
GLOBAL int count_split(struct scratch *s, struct sleep *sleep, __u64 stack, __u32 kind, __u64 length)
{
	if (!s || !sleep)
		return 0;
	struct split_record record = {{RECORD_SPLIT}, .stack = stack, .waker_kind = kind};
	if (kind == sleep->waker.kind) {
		record.waker_owner = sleep->waker.owner;
		record.waker_stack = sleep->waker.stack;
	}
	record.id = mix(mix(mix(mix(GOLDEN, stack), kind), record.waker_owner), record.waker_stack);
	__u64 *entry = seen_entry(record.id);
	if (entry && *entry != record.id + s->epoch) {
		if (!send(&record, sizeof(record), 0))
			return __sync_fetch_and_add(&s->control.lost, 1), 0;
		*entry = record.id + s->epoch;
	}
	count_sleep(s, sleep, record.id, length);
	return 0;
}

/* collector/wakers.go does the same for the sleeps that user space counts. */
INLINE void split_sleep(struct scratch *s, struct sleep *sleep, __u64 stack, __u64 length)
{
	__s64 asleep = sleep->waker.moment.time - sleep->start.time;
	if (sleep->flags & SLEEP_PREEMPTED) {
		count_split(s, sleep, stack, WAKER_PREEMPTED, length);
	} else if (asleep < -EARLIEST_WAKING_NS) {
		count_split(s, sleep, stack, WAKER_UNSEEN, length);
	} else {
		asleep = asleep < 0 ? 0 : asleep < length ? asleep : length;
		count_split(s, sleep, stack, sleep->waker.kind, asleep);
		count_split(s, sleep, stack, WAKER_QUEUED, length - asleep);
	}
}

/* User space takes over each sleep that outlasts an epoch, and counts it piece by piece. */
GLOBAL int end_sleep(struct scratch *s, struct sleep *sleep, __u64 task)
{
	if (!s || !sleep)
		return 0;
	__u64 now = bpf_ktime_get_boot_ns(), length = now - sleep->start.time, stack = sleep->stack;
	if (tracing || sleep->epoch != s->epoch)
		return send_sleep(s, sleep, task, now);
	if (length < min_block && !(sleep->flags & SLEEP_PREEMPTED))
		return 0;
	if (sleep->flags & SLEEP_BORROWED && length > LONGEST_BORROWED_NS)
		stack = STACK_UNSENT;
	if (with_wakers)
		split_sleep(s, sleep, stack, length);
	else
		count_sleep(s, sleep, stack, length);
	return 0;
}

INLINE void switch_in(__u64 task)
{
	struct sleep *sleep = bpf_map_lookup_elem(&sleeps, &task);
	if (!sleep || !(sleep->flags & SLEEP_ASLEEP))
		return;
	struct scratch *s = slot_of_cpu(0);
	s = s ? claim(s) : 0;
	if (s)
		end_sleep(s, sleep, task);
	sleep->flags &= ~SLEEP_ASLEEP;
	sleep->waker.moment.time = 0;
	if (s)
		release(s);
}

REPLACEABLE(on_switch);
/* The arguments are whether it is a preemption, the current task, the next task, and the current task's state. */
SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	PASS_ON(on_switch, arguments);
	struct task_struct *next = (void *)arguments[2];
	__u64 task = bpf_get_current_task();
	__u32 state = arguments[3], flags = (__u8)arguments[0] || !state ? SLEEP_PREEMPTED : 0;
	if (next->pid)
		switch_in(address_of(next));
	if (state & TASK_DEAD) {
		bpf_map_delete_elem(&sleeps, &task);
		return 0;
	}
	struct scratch *s = !flags || wall_event != NO_EVENT ? begin_sample() : 0;
	if (s) {
		begin_sleep(s, arguments, task, flags);
		release(s);
	}
	return 0;
}
