/* Which tasks are sampled, and their ids in our PID namespace. */
#pragma once

#include "scratch.h"

#define MAX_NAMESPACE_LEVEL 32
#define MAX_NAMES 16
#define DROPPED_PROCESSES 8192

volatile const __u32 pid_namespace; /* its inode number, or zero for the initial one */
volatile const __u8 filter_by_pid, filter_by_cgroup, filter_dropped;
volatile const __u32 name_count;
volatile const __u64 names[MAX_NAMES][2];

/* One bit for each PID. A fork sets or clears the child's, so a reused PID inherits nothing. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} target_cgroup SEC(".maps");

/* The processes that user space does not want. Direct-mapped: it drops what a collision lets through. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, DROPPED_PROCESSES);
	__type(key, __u32);
	__type(value, __u64);
} dropped SEC(".maps");

struct pid_number {
	__u64 number, namespace;
};

INLINE struct pid_number number_at(__u64 pid, __u64 level)
{
	struct pid_number number;
	bpf_probe_read_kernel(&number, sizeof(number),
			      (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * sizeof(number));
	return number;
}

/* Finds our namespace among those of a struct pid, and keeps it and its level in the slot for good. */
GLOBAL int learn_namespace(struct scratch *s, __u64 pid, __u32 deepest)
{
	if (!s)
		return 0;
#pragma nounroll
	for (__u32 level = 1; level <= deepest && level <= MAX_NAMESPACE_LEVEL; level++) {
		struct pid_namespace *namespace = (void *)number_at(pid, level).namespace;
		if (BPF_CORE_READ(namespace, ns.inum) == pid_namespace) {
			s->who.namespace_level = level;
			asm volatile("" ::: "memory");
			s->who.namespace = (__u64)namespace;
			break;
		}
	}
	return 0;
}

/* A struct pid's number in our namespace, or zero. The kernel's helper for this rejects tasks in the namespaces below. */
INLINE __u32 number_of(struct scratch *s, struct pid *pid, __u32 deepest)
{
	if (!s->who.namespace) {
		__u64 address;
		bpf_probe_read_kernel(&address, sizeof(address), &pid);
		learn_namespace(s, address, deepest);
	}
	if (!s->who.namespace || deepest < s->who.namespace_level)
		return 0;
	struct pid_number found;
	bpf_probe_read_kernel(&found, sizeof(found),
			      (void *)pid + bpf_core_field_offset(struct pid, numbers) + s->who.namespace_level * sizeof(found));
	return found.namespace == s->who.namespace ? (__u32)found.number : 0;
}

/* A task's id as we know it, or zero if it is outside our namespace. The slot need not be claimed. */
INLINE __u32 tid_of(struct scratch *s, struct task_struct *task)
{
	if (!pid_namespace)
		return task->pid;
	struct pid *pid = task->thread_pid;
	return number_of(s, pid, pid->level);
}

INLINE __u32 pid_of(struct scratch *s, struct task_struct *task)
{
	return pid_namespace ? tid_of(s, task->group_leader) : task->tgid;
}

INLINE __u64 *target_word(__u32 pid)
{
	__u32 index = pid / 64;
	return bpf_map_lookup_elem(&targets, &index);
}

INLINE int is_target(__u32 pid)
{
	__u64 *word = target_word(pid);
	return word && *word >> pid % 64 & 1;
}

/* The kernel pads a task's name with zeros. */
INLINE __u64 name_word(struct task_struct *task, int nth) { return ((__u64 *)task->comm)[nth]; }

INLINE int has_wanted_name(struct task_struct *leader)
{
	__u64 first = name_word(leader, 0), second = name_word(leader, 1);
#pragma nounroll
	for (__u32 i = 0; i < name_count && i < MAX_NAMES; i++)
		if (names[i][0] == first && names[i][1] == second)
			return 1;
	return 0;
}

/* The current task's PID if it is to be sampled, else zero. The idle task's is zero. */
INLINE __u32 selected_pid(struct scratch *s, struct task_struct *task)
{
	__u32 pid = pid_of(s, task);
	if (!pid || (filter_by_pid && !is_target(pid)))
		return 0;
	if (filter_by_cgroup && bpf_current_task_under_cgroup(&target_cgroup, 0) != 1)
		return 0;
	return name_count && !has_wanted_name(task->group_leader) ? 0 : pid;
}

INLINE int is_dropped(__u64 process)
{
	__u32 index = process % DROPPED_PROCESSES;
	__u64 *entry = filter_dropped ? bpf_map_lookup_elem(&dropped, &index) : 0;
	return entry && *entry == process;
}

/* Runs before the child does. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	struct scratch *s = slot_of_cpu(0);
	if (!s || child->pid != child->tgid)
		return 0;
	__u32 pid = pid_of(s, child);
	__u64 *word = target_word(pid), bit = 1ULL << pid % 64;
	if (!pid || !word)
		return 0;
	if (is_target(pid_of(s, parent)))
		__sync_fetch_and_or(word, bit);
	else if (*word & bit)
		__sync_fetch_and_and(word, ~bit);
	return 0;
}
