/* The walk of the current thread's user stack. */
#pragma once

#include "golang.h"
#include "haskell.h"
#include "mappings.h"
#include "native.h"
#include "quick.h"
#include "return_probes.h"

/* These bound the time spent in one interrupt. A step is one frame, or a run of standard ones. */
#define MAX_STEPS 16384
#define MAX_DEPTH 131072

#define INT3 0xcc
#define SYSCALL_INSTRUCTION_BYTES 2
#define SYSCALL_EXECVE 59
#define SYSCALL_EXECVEAT 322

/* JIT code is walked by frame pointers, but for a function's first and last instructions, where rbp is the caller's. */
GLOBAL int choose_jit_rule(struct scratch *s)
{
	if (!s)
		return 0;
	s->stack.process = s->process;
	s->rule = (struct rule){.offset = 16, .kind = RULE_BP | RULE_DERIVED, .saved = 0xfff1};
	__u32 next;
	if (!s->at.exact || bpf_probe_read_user(&next, sizeof(next), (void *)s->at.site))
		return 0;
	__u8 first = next, before_push = first == 0x55;
	__u32 move = next >> 8 * before_push & 0xffffff;
	int sets_frame_pointer = move == 0xe58948 || move == 0xec8b48;
	if (first == 0xc3 || first == 0xc2 || (before_push && sets_frame_pointer))
		s->rule = (struct rule){.offset = 8, .kind = RULE_SP | RULE_DERIVED};
	else if (sets_frame_pointer)
		s->rule = (struct rule){.offset = 16, .kind = RULE_SP | RULE_DERIVED, .saved = 1};
	return 0;
}

/* A stack that was set up by hand ends in a zero return address and a zero rbp, aligned. One alone may be wrong CFI. */
INLINE int is_past_outermost_frame(struct position *at)
{
	return at->site + 1 == 0 && !at->exact && !at->unproven && !at->bp && at->sp % 16 == 0;
}

GLOBAL int step(struct scratch *s)
{
	if (!s)
		return 1;
	if (s->at.depth > MAX_DEPTH)
		return finish(s, TOO_DEEP);
	if (s->haskell.phase != IN_NATIVE_CODE)
		return step_haskell(s);
	int pace = !s->at.unproven && s->at.depth >= s->careful_depth ? step_quickly(s) : STOPPED;
	if (pace != STOPPED)
		return pace == AT_FIRST_FRAME && finish(s, COMPLETE);
	if (is_past_outermost_frame(&s->at))
		return finish(s, COMPLETE);
	if (s->at.site + 1 == s->trampoline && s->trampoline && take_pending_return(s, 0))
		return 0;
	__u64 site = s->at.site;
	int result = find_mapping(s, site);
	if (result != FOUND)
		return finish(s, result == NO_ROOM ? OVER_BUDGET : HANDED_OVER);
	__u64 frame = site + s->mapping.bias;
	find_rule(s, frame);
	if (s->mapping.flags & FILE_NOT_ELF) {
		choose_jit_rule(s);
		s->at.unproven = 0; /* interpreters push return addresses of their own choosing */
	} else if (s->rule.kind == RULE_NONE) {
		find_learned_rule(s, frame);
	}
	if (needs_saved_registers(s->rule) && rewind_if_stale(s))
		return 0;
	int is_signal = (s->rule.kind & ~RULE_DERIVED) == RULE_SIGNAL || s->rule.kind == RULE_CONTEXT_END;
	if (s->at.unproven && !is_signal && !follows_call(site + 1))
		return finish(s, HANDED_OVER);
	s->at.unproven = 0;
	if (s->rule.kind == RULE_NONE && !(s->mapping.flags & FILE_LOST) && is_under_stg_run(s))
		return enter_haskell(s, frame);
	/* No call comes before a signal's return address. */
	push_frame(s, frame + (is_signal && !s->at.exact));
	if (s->mapping.flags & FILE_LOST)
		return finish(s, FILE_UNREADABLE);
	return s->rule.kind == RULE_GO ? step_in_go_runtime(s) : step_by_rule(s);
}
LOOP_BODY(step)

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

/*
 * Compilers misdescribe epilogues, and user space then derives a rule in place of the stated one. When a walk has
 * failed, this lets such a rule for its first frame take over in the cache, for the walks to come.
 */
GLOBAL int prefer_learned_rule(struct scratch *s)
{
	struct rule_cache *cache = rule_cache_of_cpu();
	if (!s || !cache || s->at.depth <= s->stack.kernel_depth)
		return 0;
	__u64 frame = s->frames[s->stack.kernel_depth % LEAF_FRAMES];
	union rule_bits *found = bpf_map_lookup_elem(&learned, &frame);
	if (found)
		cache_rule(cache_entry(cache, frame << EXACT_SPREAD), frame, found->bits);
	return 0;
}

/* Adds the user frames to those that s holds, and sets the outcome. */
INLINE int walk_user_stack(struct scratch *s)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct mm_struct *mm = task->mm;
	struct user_registers *registers = (void *)bpf_task_pt_regs(task);
	/* A kernel thread has no user stack, nor has a process in the middle of exec or exit, nor an io_uring worker. */
	if (!mm || task->flags & PF_KTHREAD || !mm->start_code || !registers->sp || is_between_programs(registers, mm))
		return finish(s, COMPLETE);
	if (registers->cs == USER_32_BIT_CS)
		return finish(s, PROCESS_32BIT);
	s->registers = (__u64)registers;
	__u64 ip = s->stack.kernel_depth ? instruction_in_kernel(registers) : registers->ip;
	s->at.site = original_instruction(task, ip, registers->sp, s->stack.kernel_depth);
	s->at.sp = registers->sp;
	s->at.bp = registers->bp;
	s->at.exact = 1;
	s->at.unproven = 0;
	if ((s->trampoline = trampoline_of(task)))
		leave_trampoline(s);
	s->first_instruction = s->at.site;
	s->first_sp = s->at.sp;
	s->bx = registers->bx;
	s->r13 = registers->r13;
	s->r15 = registers->r15;
	s->signal_context = s->careful_depth = s->stale = s->fault = 0;
	s->haskell.phase = s->haskell.nested = s->haskell.previous_call = 0;
	s->stack.outcome = TOO_DEEP;
	refresh_mappings(s, mm);
	reset_window(s, task, mm);
	try_known_haskell(s);
	LOOP(step, MAX_STEPS, s);
	if (s->stack.outcome == HANDED_OVER)
		prefer_learned_rule(s);
	return 0;
}
