/* What every trigger does: begin_sample, take_stack, count, release. on_sample, at the end, is the plainest. */
#pragma once

#include "context.h"
#include "count.h"
#include "entry.h"
#include "handover.h"
#include "seek.h"
#include "walk.h"

/* For tests: every stack is handed over too, so that user space can hold the two walkers against each other. */
volatile const __u8 compare_walkers;

/* Returns a claimed slot that knows the current task's owner, or null if the task is not to be sampled. */
INLINE struct scratch *begin_sample(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct scratch *s = slot_of_cpu(0);
	__u32 pid = s ? selected_pid(s, task) : 0;
	if (!pid || !(s = claim(s)))
		return 0;
	s->who.pid = pid;
	identify_owner(s, task);
	if (!is_dropped(s->who.process))
		return s;
	release(s);
	return 0;
}

GLOBAL int hash_kernel_frame(struct scratch *s)
{
	if (!s)
		return 1;
	s->at.hash = mix(s->at.hash, s->frames[s->at.depth++ % LEAF_FRAMES]);
	return 0;
}
LOOP_BODY(hash_kernel_frame)

/* Starts a stack with the kernel frames that s->frames holds. */
INLINE void begin_stack(struct scratch *s, __u32 kernel_depth)
{
	s->at.depth = s->at.hash = s->top.registers = 0;
	clear_stack(s);
	s->stack.kernel_depth = kernel_depth;
	if (kernel_depth)
		LOOP(hash_kernel_frame, kernel_depth, s);
}

INLINE void add_chains(struct scratch *s)
{
	tell_runtimes(s, HOOK_CHAIN);
	if (has_script(s)) {
		s->stack.process = s->who.process;
		s->at.hash = mix(s->at.hash, s->script.hash + s->script.broken);
	}
}

INLINE void add_context(struct scratch *s)
{
	tell_runtimes(s, HOOK_LABEL);
	if (s->context.count)
		s->who.owner ^= s->context.hash >> CONTEXT_FREE_BITS;
}

/* Adds the user stack to the kernel frames that s->frames holds, and sets s->stack.id. */
GLOBAL int complete_stack(struct scratch *s, __u32 kernel_depth)
{
	if (!s)
		return 0;
	begin_stack(s, kernel_depth);
	walk_user_stack(s);
	s->stack.has_snapshot = s->top.registers && (s->stack.outcome == HANDED_OVER || compare_walkers) && send_snapshot(s);
	if (s->stack.has_snapshot) {
		if (!tell_runtimes(s, HOOK_COPY))
			copy_own_stack(s);
		s->stack.process = s->who.process;
		s->at.hash = mix(mix(GOLDEN, s->control.index), (__u64)s->epoch << 32 | s->control.claims);
	} else if (s->stack.outcome == HANDED_OVER) {
		s->stack.outcome = OVER_BUDGET;
	}
	/* After the hand-over, since listing the mappings finds a runtime that the walk did not come to. */
	if (s->top.registers && s->space.present)
		add_chains(s);
	if (s->top.registers)
		seek(s);
	if (s->top.registers && (s->space.present || s->context.is_offered))
		add_context(s);
	s->stack.id = mix(s->at.hash + s->stack.process, s->stack.outcome);
	return 0;
}

/* Takes the current thread's stack, with its kernel frames if it is in the kernel. */
INLINE void take_stack(struct scratch *s, void *context, int in_kernel)
{
	long bytes = in_kernel ? bpf_get_stack(context, s->frames, KERNEL_FRAMES * 8, 0) : 0;
	complete_stack(s, bytes > 0 ? bytes / 8 : 0);
}

REPLACEABLE(on_sample);
/* The cookie is the event's index. */
SEC("perf_event")
int on_sample(struct user_registers *interrupted)
{
	PASS_ON(on_sample, interrupted);
	struct scratch *s = begin_sample();
	if (!s)
		return 0;
	take_stack(s, interrupted, !(*(__u64 *)&interrupted->cs & 3));
	count(s, bpf_get_attach_cookie(interrupted), 1);
	release(s);
	return 0;
}
