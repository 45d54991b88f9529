/* What a hand-over needs of a Go thread besides the stack that it is on: its g and m, and its other stacks. */
#pragma once

#include "../../core/handover.h"
#include "step.h"

/* Where curg has been in m, in words. The rule that says so for certain is in a table that may not be loaded yet. */
#define FIRST_CURG_WORD 20
#define LAST_CURG_WORD 27

/* Copies a g, and its stack from where it last left it if the thread is not on it. */
GLOBAL int copy_goroutine(struct scratch *s, __u64 address, __u64 sp)
{
	struct goroutine g;
	if (!s || bpf_probe_read_user(&g, sizeof(g), (void *)address))
		return 0;
	copy_memory(s, address, address + sizeof(g));
	__u64 size = g.stack_high - g.stack_low, start = g.sp;
	if (sp - g.stack_low < size)
		return 0;
	/* A signal or a call to the vDSO saves no sp, and the last one can be out of date. */
	if (start - g.stack_low >= size || g.stack_high - start <= SHORT_STACK_COPY / 2)
		start = size > SHORT_STACK_COPY / 2 ? g.stack_high - SHORT_STACK_COPY / 2 : g.stack_low;
	copy_memory(s, start, g.stack_high);
	return 0;
}

/* Returns whether the thread is one of Go's. */
GLOBAL int copy_go_runtime(struct scratch *s)
{
	__u64 g = running_goroutine(s), machine = machine_of(g);
	if (!s || !machine)
		return 0;
	__u64 g0 = user_word(machine), scheduler_sp = OF_GOROUTINE(g0, sp), sp;
	bpf_probe_read_kernel(&sp, sizeof(sp), &((struct user_registers *)s->top.registers)->sp);
	copy_memory(s, variable_of_goroutine(), variable_of_goroutine() + 8);
	copy_memory(s, g, g + sizeof(struct goroutine));
	copy_memory(s, machine, machine + 8 * (LAST_CURG_WORD + 1));
	copy_memory(s, g0, g0 + sizeof(struct goroutine));
	/* A callback has C frames under it. Old releases only guess the top of a stack that C made. */
	__u64 used = OF_GOROUTINE(g0, stack_high) + PAGE_BYTES - scheduler_sp;
	if (g != g0)
		copy_memory(s, scheduler_sp, scheduler_sp + (used < SHORT_STACK_COPY ? used : SHORT_STACK_COPY));
#pragma nounroll
	for (__u64 word = FIRST_CURG_WORD; word <= LAST_CURG_WORD; word++) {
		__u64 candidate = user_word(machine + 8 * word);
		if (OF_GOROUTINE(candidate, machine) == machine)
			copy_goroutine(s, candidate, sp);
	}
	return 1;
}
