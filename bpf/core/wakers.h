/* Who ends a sleep. The waker's stack is left in the sleep, and offcpu.h counts the two together. */
#pragma once

#include "offcpu.h"
#include "x86_64/interrupt.h"

/*
 * Says as much as can be told without the names of the kernel's frames. A task that an interrupt has merely come upon
 * is not walked, and nothing at all is taken of a process outside our PID namespace.
 */
GLOBAL int kind_of_waker(__u32 pid, __u64 context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	int on_own_stack = is_on_stack_of(task, context);
	if (task->flags & PF_KTHREAD) {
		if (!task->pid || !on_own_stack)
			return WAKER_INTERRUPT;
		return pid ? WAKER_TASK : WAKER_KERNEL_THREAD;
	}
	__s64 call = system_call_of(task);
	if (!pid)
		return on_own_stack && call >= 0 ? WAKER_OUTSIDE : WAKER_INTERRUPT;
	if (on_own_stack)
		return call >= 0 ? WAKER_TASK : WAKER_TRAP;
	return may_send_packet(call) ? WAKER_SENDER : WAKER_INTERRUPT;
}

/* Makes a stack of the kernel frames that s->frames holds. */
GLOBAL int end_stack_in_kernel(struct scratch *s, __u32 kernel_depth)
{
	if (!s)
		return 0;
	begin_stack(s, kernel_depth);
	s->stack.has_snapshot = 0;
	s->stack.outcome = COMPLETE;
	s->stack.id = mix(s->at.hash, COMPLETE);
	return 0;
}

/* Returns whether the waker is to get a stack. */
GLOBAL int identify_waker(struct scratch *s, struct waker *waker, __u32 kind)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!s || !waker)
		return 0;
	/* The frames of an interrupt lie on top of those of the task that it has come upon. */
	if (kind == WAKER_KERNEL_THREAD || (!s->who.pid && !(task->flags & PF_KTHREAD)))
		return waker->kind = kind, 0;
	identify_owner(s, task);
	if (tracing && kind != WAKER_INTERRUPT)
		note_moment(s, &waker->moment, waker->moment.time);
	return !is_dropped(s->who.process);
}

GLOBAL int announce_waker(struct scratch *s, struct waker *waker, __u32 kind)
{
	if (!s || !waker)
		return 0;
	if (kind == WAKER_INTERRUPT)
		announce_stack(s);
	else if (announce(s))
		waker->owner = s->who.owner;
	else
		return 0;
	waker->stack = s->stack.id;
	waker->kind = kind;
	return 0;
}

INLINE void take_waker(struct scratch *s, void *context, struct waker *waker)
{
	s->who.pid = pid_of(s, bpf_get_current_task_btf());
	__u32 kind = kind_of_waker(s->who.pid, address_of(context));
	if (!identify_waker(s, waker, kind))
		return;
	long bytes = bpf_get_stack(context, s->frames, KERNEL_FRAMES * 8, 0);
	__u32 depth = bytes > 0 ? bytes / 8 : 0;
	if (kind == WAKER_TASK || kind == WAKER_SENDER)
		complete_stack(s, depth);
	else
		end_stack_in_kernel(s, depth);
	announce_waker(s, waker, kind);
}

REPLACEABLE(on_waking);
/*
 * Runs in the waker, and the sleeper cannot come back before it is done. The sleeper may not have left its CPU yet, so
 * the waker is noted even if no sleep has begun.
 */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
	PASS_ON(on_waking, arguments);
	__u64 task = address_of((void *)arguments[0]);
	struct sleep *sleep = bpf_map_lookup_elem(&sleeps, &task);
	struct meter *meter = meter_of_cpu();
	struct scratch *s = slot_of_cpu(0);
	if (!sleep || !meter || !s || task == bpf_get_current_task())
		return 0;
	__u64 now = bpf_ktime_get_boot_ns(), length = sleep->flags & SLEEP_ASLEEP ? now - sleep->start.time : 0;
	sleep->waker = (struct waker){{now}};
	if (length < min_block || (length < BUSY_THREAD_NS && thin_out(s, meter, now)) || !(s = claim(s)))
		return 0;
	take_waker(s, arguments, &sleep->waker);
	/* The walk has kept the sleeper from the run queue. */
	sleep->waker.moment.time = bpf_ktime_get_boot_ns();
	/* A trace has to keep the waker's stack for as long as the sleeper waits for a CPU. */
	if (tracing && sleep->flags & SLEEP_ASLEEP)
		send_sleep(s, sleep, task, 0);
	charge(meter, now);
	release(s);
	return 0;
}
