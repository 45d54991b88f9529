/* What the current thread's registers say besides where it is. */
#pragma once

#include "../scratch.h"

#define SYSCALL_FUTEX 202

/* It is also the pthread_t, in glibc and in musl. */
INLINE __u64 thread_pointer_of(struct task_struct *task) { return task->thread.fsbase; }
INLINE __u64 thread_pointer(void) { return thread_pointer_of(bpf_get_current_task_btf()); }

/* Returns the address that the thread has passed to futex, or zero if it is not in that call. */
INLINE __u64 awaited_futex(void)
{
	struct user_registers *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	return registers->syscall == SYSCALL_FUTEX ? registers->di : 0;
}
