/* Counting. A stack or an owner crosses to user space once in each epoch; after that only its tally moves. */
#pragma once

#include "cgroup.h"
#include "files.h"
#include "instances.h"
#include "script.h"
#include "seen.h"

/* User space is woken for a process once in so many epochs. */
#define DESCRIBED_EPOCHS 8

volatile const __u8 split_by_thread, describe_processes;

/* Sets s->who.process and s->who.owner. */
INLINE void identify_owner(struct scratch *s, struct task_struct *task)
{
	struct task_struct *leader = task->group_leader;
	__u64 id = mix(s->who.pid, leader->start_time);
	id = mix(mix(id, name_word(leader, 0)), name_word(leader, 1));
	if (describe_processes) {
		s->who.process = (__u64)task->cgroups;
		id = mix(mix(id, *(volatile __u64 *)&s->who.process), leader->self_exec_id);
	}
	s->who.process = s->who.owner = id;
	s->context = (struct context){};
	if (split_by_thread)
		s->who.owner = mix(mix(mix(id, task->pid), name_word(task, 0)), name_word(task, 1));
}

/* The key of a process's memo of its cgroup, which cannot change under its id. A process with one was announced lately. */
INLINE __u64 cgroup_key(struct scratch *s) { return mix(s->who.process, s->epoch / DESCRIBED_EPOCHS); }
GLOBAL int memorise_cgroup(struct scratch *s) { return s && memorise(cgroup_key(s), s->owner_record.cgroup); }

/* Adds to s->owner_record, and returns whether the process may be new to user space. */
GLOBAL int describe_process(struct scratch *s, __u64 task, __u32 parent_pid)
{
	if (!s)
		return 0;
	__u64 executable = executable_of(s);
	struct file_state *state = executable ? state_of_file(s, executable, 0, 0) : 0;
	s->owner_record.executable = state ? state->id : 0;
	s->owner_record.parent_pid = parent_pid;
	__u64 known = recall(cgroup_key(s));
	s->owner_record.cgroup = known ?: cgroup_of(task);
	return !known;
}

/* Sends s->who.owner with its context. The task is given twice, since a GLOBAL function takes it only as a number. */
INLINE int send_owner_of(struct scratch *s, struct task_struct *task, __u64 address)
{
	struct owner_record *record = &s->owner_record;
	*record = (struct owner_record){{RECORD_OWNER}, s->who.owner, s->who.process, .pid = s->who.pid};
	bpf_probe_read_kernel(record->process_name, NAME_BYTES, task->group_leader->comm);
	if (split_by_thread) {
		record->tid = tid_of(s, task);
		bpf_probe_read_kernel(record->thread_name, NAME_BYTES, task->comm);
	}
	int is_new = describe_processes && describe_process(s, address, pid_of(s, task->real_parent));
	__u64 texts = s->context.count;
	OPAQUE(texts);
	/* To be described, or to have a label read, the process should still be there. */
	if (texts > LABEL_TEXTS || !send(record, sizeof(*record) + texts * sizeof(struct label_text), is_new | s->context.has_unread))
		return 0;
	if (is_new)
		memorise_cgroup(s);
	return 1;
}

GLOBAL int send_owner(struct scratch *s)
{
	return s && send_owner_of(s, bpf_get_current_task_btf(), bpf_get_current_task());
}

INLINE int send_stack(struct scratch *s)
{
	s->stack.has_script = has_script(s);
	if (s->stack.has_script && !send_script(s))
		return 0;
	/* A process's first frame that no file backs is urgent: its perf map must be found while it lives. */
	__u64 depth = s->at.depth, *jit = s->has_address && !s->stack.has_snapshot ? seen_entry(~s->who.process) : 0;
	int urgent = jit && *jit != ~s->who.process;
	if (urgent)
		*jit = ~s->who.process;
	s->stack.header = (struct record_header){RECORD_STACK, s->control.index};
	s->stack.depth = depth;
	OPAQUE(depth);
	if (depth > LEAF_FRAMES + ROOT_FRAMES)
		depth = LEAF_FRAMES + ROOT_FRAMES;
	return send(&s->stack, sizeof(s->stack) + 8 * depth, s->stack.has_snapshot || urgent || s->script.urgent);
}

INLINE void announce_stack(struct scratch *s)
{
	__u64 *entry = seen_entry(s->stack.id);
	if (entry && *entry != s->stack.id + s->epoch) {
		if (send_stack(s))
			*entry = s->stack.id + s->epoch;
		else
			s->stack.id = STACK_UNSENT;
	}
}

/*
 * Makes sure that user space has s->who.owner and s->stack.id, and returns whether it knows the owner. If the ring has no
 * room for the stack, its id becomes STACK_UNSENT. Neither is marked as seen before the ring has taken it.
 */
GLOBAL int announce(struct scratch *s)
{
	if (!s)
		return 0;
	__u64 owner = s->who.owner + s->epoch, *entry = owner == s->who.announced_owner ? 0 : seen_entry(s->who.owner);
	if (entry && *entry != owner) {
		if (!send_owner(s))
			return 0;
		*entry = owner;
	}
	s->who.announced_owner = owner;
	announce_stack(s);
	return 1;
}

INLINE struct tally *tally_for(struct scratch *s, __u64 owner, __u64 stack, __u32 event)
{
	return &s->tallies[s->epoch % 2][((owner ^ stack) + event) % TALLIES];
}

/* A tally whose count could soon overflow is taken for another's, and so moves to the ring. */
INLINE int is_tally_of(struct tally *tally, __u64 owner, __u64 stack, __u32 event)
{
	return tally->stack == stack && tally->owner == owner && tally->event == event && tally->hits < 1u << 31;
}

/* Adds one hit of a stack and owner that have been announced. The tally in its place moves to the ring. */
GLOBAL int add_to_tally(struct scratch *s, __u64 owner, __u64 stack, __u32 event, __u64 value)
{
	if (!s)
		return 0;
	struct tally *tally = tally_for(s, owner, stack, event);
	if (!is_tally_of(tally, owner, stack, event)) {
		struct tally_record evicted = {{RECORD_TALLY}, *tally};
		if (tally->hits && !send(&evicted, sizeof(evicted), 0))
			return __sync_fetch_and_add(&s->control.lost, 1), 0;
		*tally = (struct tally){stack, owner, .event = event};
	}
	tally->hits++;
	tally->value += value;
	return 0;
}

/* Counts the stack that s has just taken. A bank begins its epoch empty, so what has a tally has been announced. */
INLINE void count(struct scratch *s, __u32 event, __u64 value)
{
	struct tally *tally = tally_for(s, s->who.owner, s->stack.id, event);
	if (is_tally_of(tally, s->who.owner, s->stack.id, event)) {
		tally->hits++;
		tally->value += value;
	} else if (announce(s)) {
		add_to_tally(s, s->who.owner, s->stack.id, event, value);
	} else {
		__sync_fetch_and_add(&s->control.lost, 1);
	}
}
