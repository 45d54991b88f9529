/* How the current task came to be in the kernel. An interrupt of user code stays on the task's stack; others leave it. */
#pragma once

#include "../scratch.h"

INLINE int is_on_stack_of(struct task_struct *task, __u64 address)
{
	__u64 bottom, top = bpf_task_pt_regs(task);
	bpf_probe_read_kernel(&bottom, sizeof(bottom), &task->stack);
	bpf_probe_read_kernel(&top, sizeof(top), &top); /* makes it a number to the verifier */
	return address - bottom < top - bottom;
}

/* Negative if the task has entered the kernel by an interrupt or an exception. */
INLINE __s64 system_call_of(struct task_struct *task) { return ((struct user_registers *)bpf_task_pt_regs(task))->syscall; }

/* write, close, writev, sendfile, connect, sendto, sendmsg and shutdown; then splice, sendmmsg and io_uring_enter. */
INLINE int may_send_packet(__u64 call)
{
	const __u64 first = 1 << 1 | 1 << 3 | 1 << 20 | 1ULL << 40 | 1ULL << 42 | 1ULL << 44 | 1ULL << 46 | 1ULL << 48;
	return call < 64 ? first >> call & 1 : call == 275 || call == 307 || call == 426;
}
