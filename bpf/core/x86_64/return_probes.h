/*
 * A user return probe, ours or another tool's, swaps a function's return address for that of a trampoline. The real
 * one is kept with the task, beside the address of the slot that held it (kernel/events/uprobes.c).
 */
#pragma once

#include "native.h"

#define MAX_PENDING_RETURNS 64 /* MAX_URETPROBE_DEPTH */

/* From Linux 6.11 the trampoline pushes three words, makes a system call, pops two and returns. Before, it is a trap. */
#define TRAMPOLINE_PUSHES 24
#define TRAMPOLINE_SYSCALL 11
#define TRAMPOLINE_LAST_POP 15
#define TRAMPOLINE_RETURN 16

/* Returns zero if the task has never hit a probe. */
INLINE __u64 trampoline_of(struct task_struct *task)
{
	if (!bpf_core_field_exists(task->utask) || !task->utask)
		return 0;
	return BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
}

INLINE struct return_instance *pending_returns(struct scratch *s)
{
	struct task_struct *task = subject(s);
	return bpf_core_field_exists(task->utask) ? BPF_CORE_READ(task, utask, return_instances) : 0;
}

/*
 * Moves the walk to the real return address of the function whose CFA is rsp, or at most so many bytes above it, and
 * returns whether there is one. The list has the latest first, and may hold calls that longjmp has left.
 */
GLOBAL int take_pending_return(struct scratch *s, __u64 pushed)
{
	if (!s || !bpf_core_type_exists(struct return_instance))
		return 0;
	struct return_instance *pending = pending_returns(s);
#pragma nounroll
	for (int i = 0; pending && i < MAX_PENDING_RETURNS; i++) {
		__u64 cfa = BPF_CORE_READ(pending, stack) + 8;
		if (cfa - s->at.sp <= pushed) {
			s->at.site = BPF_CORE_READ(pending, orig_ret_vaddr) - !s->at.exact;
			s->at.sp = cfa;
			return 1;
		}
		pending = BPF_CORE_READ(pending, next);
	}
	return 0;
}

/* A thread in the trampoline is shown where it is about to return to, as the probe's own handler sees it. */
GLOBAL int leave_trampoline(struct scratch *s)
{
	if (!s)
		return 0;
	__u64 offset = s->at.site - s->top.trampoline, caller;
	if (offset > TRAMPOLINE_RETURN || take_pending_return(s, TRAMPOLINE_PUSHES) || offset < TRAMPOLINE_SYSCALL)
		return 0;
	/* The system call has put the address back on the stack. */
	__u64 cfa = s->at.sp + (offset == TRAMPOLINE_RETURN ? 8 : offset == TRAMPOLINE_LAST_POP ? 16 : TRAMPOLINE_PUSHES);
	if (!bpf_probe_read_user(&caller, sizeof(caller), (void *)cfa - 8) && follows_call(caller)) {
		s->at.site = caller;
		s->at.sp = cfa;
	}
	return 0;
}

/* Adds the pending returns to a hand-over. */
GLOBAL int send_pending_returns(struct scratch *s)
{
	if (!s || !s->top.trampoline || !bpf_core_type_exists(struct return_instance))
		return 0;
	struct return_record *record = (void *)s->copy.bytes;
	record->header = (struct record_header){RECORD_RETURN, s->control.index};
	record->trampoline = s->top.trampoline;
	struct return_instance *pending = pending_returns(s);
#pragma nounroll
	for (int i = 0; pending && i < MAX_PENDING_RETURNS; i++) {
		record->slot = BPF_CORE_READ(pending, stack);
		record->address = BPF_CORE_READ(pending, orig_ret_vaddr);
		send(record, sizeof(*record), 0);
		pending = BPF_CORE_READ(pending, next);
	}
	return 0;
}
