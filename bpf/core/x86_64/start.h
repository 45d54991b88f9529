/* From a thread's registers to the start of its walk. */
#pragma once

#include "return_probes.h"

#define INT3 0xcc
#define SYSCALL_INSTRUCTION_BYTES 2
#define SYSCALL_EXECVE 59
#define SYSCALL_EXECVEAT 322

/* The instruction that a thread in the kernel is at, as its program has it. */
INLINE __u64 instruction_in_kernel(struct user_registers *registers)
{
	__u64 ip = registers->ip;
	/* A system call can be the last instruction of its function. It leaves its return address in rcx. */
	if (ip == registers->cx && (__s64)registers->syscall >= 0 && registers->ax)
		return ip - SYSCALL_INSTRUCTION_BYTES;
	return ip;
}

/* Late in an exec the memory is the new program's, of which nothing has run, and the registers are still the old one's. */
INLINE int is_between_programs(struct user_registers *registers, struct mm_struct *mm)
{
	__u8 code;
	return (registers->syscall == SYSCALL_EXECVE || registers->syscall == SYSCALL_EXECVEAT) && registers->sp != mm->start_stack &&
	       bpf_probe_read_user(&code, sizeof(code), (void *)registers->ip - SYSCALL_INSTRUCTION_BYTES);
}

/*
 * The trap of a user probe leaves rip one byte into the function, until the kernel puts it back. A push that it has
 * emulated leaves rip there too, but no return address on top. An aligned rip is an entry that follows padding.
 */
GLOBAL int is_past_probe(__u64 ip, __u64 sp)
{
	__u8 code[2];
	__u64 top;
	if (ip % 16 == 0 || bpf_probe_read_user(code, sizeof(code), (void *)ip - 1) || code[0] != INT3 || code[1] == INT3)
		return 0;
	return !bpf_probe_read_user(&top, sizeof(top), (void *)sp) && follows_call(top);
}

/* An instruction under a user probe runs from a copy. */
INLINE __u64 original_instruction(struct task_struct *task, __u64 ip, __u64 sp, int in_kernel)
{
	if (!bpf_core_field_exists(task->utask))
		return ip;
	struct uprobe_task *probed = task->utask;
	if (!probed)
		return ip;
	if (probed->active_uprobe && ip - probed->xol_vaddr <= 15)
		return probed->vaddr + (ip - probed->xol_vaddr);
	return in_kernel && is_past_probe(ip, sp) ? ip - 1 : ip;
}

INLINE void start_walk(struct scratch *s, struct task_struct *task, struct user_registers *registers)
{
	__u64 ip = s->stack.kernel_depth ? instruction_in_kernel(registers) : registers->ip;
	s->at.site = original_instruction(task, ip, registers->sp, s->stack.kernel_depth);
	s->at.sp = registers->sp;
	s->at.bp = registers->bp;
	s->at.exact = 1;
	s->at.unproven = 0;
	if ((s->top.trampoline = trampoline_of(task)))
		leave_trampoline(s);
	s->top.instruction = s->at.site;
	s->top.sp = s->at.sp;
	s->saved.bx = registers->bx;
	s->saved.r13 = registers->r13;
	s->saved.r15 = registers->r15;
}
