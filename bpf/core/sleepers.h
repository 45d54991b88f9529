/* The threads that are off their CPUs already when a recording starts. */
#pragma once

#include "offcpu.h"

#define MAX_CGROUP_DEPTH 64
/* What an iterator returns to be given the same task again. */
#define AGAIN 1
/* Each takes a millisecond or more, and only those in a row count. */
#define MAX_WAITS_FOR_ROOM 2000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter__task {
	struct task_struct *task;
};

struct task_struct___running {
	int on_cpu;
};

#pragma clang attribute pop

volatile const __u64 target_cgroup_id;
/* How often in a row the ring has been too full. Past MAX_WAITS_FOR_ROOM, sleepers get no hand-over. */
__u32 waits_for_room;
/* A rehearsal counts nothing: its stacks only show which files need tables. So those of running threads will do too. */
volatile __u8 rehearsing;

/* A sleeper is walked only once however long it sleeps, so it may use room that other hand-overs may not. */
INLINE int has_room_for_sleeper(void) { return ring_used() <= ring_bytes / 8 * 7; }

/* The kernel's helper for this knows only the current task. */
GLOBAL int is_in_target_cgroup(__u64 task)
{
	struct cgroup *cgroup = BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp);
#pragma nounroll
	for (int level = 0; cgroup && level < MAX_CGROUP_DEPTH; level++) {
		if (BPF_CORE_READ(cgroup, kn, id) == target_cgroup_id)
			return 1;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return 0;
}

INLINE int is_running(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___running *)task, on_cpu) != 0;
}

/* Sends the registers and the mappings. BPF cannot read another process's memory, so user space reads that itself. */
INLINE int send_live_snapshot(struct scratch *s, struct task_struct *task)
{
	struct registers_record *record = (void *)s->copy.bytes;
	record->header = (struct record_header){RECORD_REGISTERS, s->control.index};
	bpf_probe_read_kernel(&record->registers, sizeof(record->registers), (void *)bpf_task_pt_regs(task));
	record->registers.ip = instruction_in_kernel(&record->registers);
	record->fs_base = thread_pointer_of(task);
	record->live_thread = s->who.other_tid;
	record->reached.sp = 0;
	if (!task->mm || task->flags & PF_KTHREAD || !record->registers.sp)
		return finish(s, COMPLETE), 0;
	if (record->registers.cs == USER_32_BIT_CS)
		return finish(s, PROCESS_32BIT), 0;
	if (waits_for_room > MAX_WAITS_FOR_ROOM || !send(record, sizeof(*record), 0))
		return finish(s, OVER_BUDGET), 0;
	s->tree.leaf.entry = s->mappings.owner = s->mappings.added = 0;
	s->space.id = task->mm->context.ctx_id;
	s->top.trampoline = trampoline_of(task);
	send_pending_returns(s);
	list_mappings(s);
	return finish(s, HANDED_OVER);
}

/* Returns whether the thread's sleep has been noted, and so needs its stack. */
INLINE int note_sleeper(struct scratch *s, struct task_struct *task, __u64 now)
{
	struct sleep sleep = {{now, s->who.other_tid}, s->who.owner, .stack = s->stack.id, .epoch = s->epoch};
	sleep.flags = SLEEP_ASLEEP | (task->__state ? 0 : SLEEP_PREEMPTED);
	bpf_probe_read_kernel(sleep.start.thread_name, NAME_BYTES, task->comm);
	/* From here on a wake-up is noticed. A thread that has left a CPU since the start has its entry already. */
	if (bpf_map_update_elem(&sleeps, &s->who.other_task, &sleep, BPF_NOEXIST))
		return 0;
	if (!is_running(task))
		return 1;
	bpf_map_delete_elem(&sleeps, &s->who.other_task);
	return 0;
}

INLINE void add_sleeper(struct scratch *s, struct task_struct *task)
{
	__u64 now = bpf_ktime_get_boot_ns();
	long bytes = 0;
	s->stack.id = mix(mix(GOLDEN, s->who.other_task), now);
	if (!rehearsing) {
		if (!note_sleeper(s, task, now))
			return;
		bytes = bpf_get_task_stack(task, s->frames, KERNEL_FRAMES * 8, 0);
	}
	s->at.depth = s->stack.kernel_depth = bytes > 0 ? bytes / 8 : 0;
	clear_stack(s);
	if (!send_owner_of(s, task, s->who.other_task))
		return;
	if ((s->stack.has_snapshot = send_live_snapshot(s, task)))
		s->stack.process = s->who.process;
	send_stack(s);
}

SEC("iter/task")
int find_sleepers(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct scratch *s = slot_of_cpu(0);
	if (!task || !s || task->exit_state)
		return 0;
	if (!rehearsing && (is_running(task) || (!task->__state && wall_event == NO_EVENT)))
		return 0;
	__u64 address = address_of(task);
	__u32 pid = pid_of(s, task);
	if (!pid || (filter_by_pid && !is_target(pid)) || (filter_by_cgroup && !is_in_target_cgroup(address)) ||
	    (name_count && !has_wanted_name(task->group_leader)))
		return 0;
	if (has_room_for_sleeper())
		waits_for_room = 0;
	else if (waits_for_room++ < MAX_WAITS_FOR_ROOM)
		return AGAIN;
	if (!(s = claim(s)))
		return 0;
	s->who.pid = pid;
	s->who.other_task = address;
	s->who.other_tid = tid_of(s, task);
	identify_owner(s, task);
	add_sleeper(s, task);
	s->who.other_task = s->who.other_tid = 0;
	release(s);
	return 0;
}
