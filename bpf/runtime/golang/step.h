/* The frames in which Go's runtime changes stacks or fakes a call. Package golang takes the same steps. */
#pragma once

#include "../../core/memory.h"
#include "../../core/x86_64/native.h"

/* The operand of RULE_DEFERRED. pclntab.Step has the same numbers, and says what the offset is for each. */
enum go_step { GO_INJECTED = 4, GO_MORESTACK, GO_SYSTEMSTACK, GO_CGOCALL };

/* The start of the runtime's g, as it has been since Go 1.18. An m begins with its g0. */
struct goroutine {
	__u64 stack_low, stack_high, guards[2], panic, defer, machine, sp, pc;
};

#define OF_GOROUTINE(g, field) user_word((g) + __builtin_offsetof(struct goroutine, field))

/* Returns the m of a g, or zero if it is no g: an m and its g0 point at each other. */
GLOBAL __u64 machine_of(__u64 g)
{
	__u64 machine = OF_GOROUTINE(g, machine);
	return machine && OF_GOROUTINE(user_word(machine), machine) == machine ? machine : 0;
}

/* The running g is in the thread's first variable, unless the linker put another there. */
INLINE __u64 variable_of_goroutine(void) { return thread_pointer() - 8; }

/* Returns the running g, or zero. It is in r14 too, unless C or assembly has borrowed that. */
GLOBAL __u64 running_goroutine(struct scratch *s)
{
	if (!s)
		return 0;
	__u64 g;
	bpf_probe_read_kernel(&g, sizeof(g), &((struct user_registers *)s->top.registers)->r14);
	if (machine_of(g))
		return g;
	g = user_word(variable_of_goroutine());
	return machine_of(g) ? g : 0;
}

GLOBAL int step_in_go_runtime(struct scratch *s)
{
	if (!s)
		return 1;
	__u64 step = s->rule.operand, cfa = s->at.sp + s->rule.offset, saves_bp = s->rule.saved & 15, g = 0;
	if (step == GO_CGOCALL) {
		__u64 depth = read_word(s, cfa);
		g = read_word(s, cfa + 8);
		cfa = (g ? OF_GOROUTINE(g, stack_high) - depth : depth) + (saves_bp ? 16 : 8);
	} else if (step != GO_INJECTED) {
		__u64 machine = machine_of(running_goroutine(s));
		if (!machine || OF_GOROUTINE(user_word(machine), sp) != s->at.sp)
			return finish(s, HANDED_OVER);
		g = user_word(machine + s->rule.offset);
		/* With none, the goroutine was preempted, and the thread has gone on into the scheduler. */
		if (!g)
			return finish(s, COMPLETE);
		cfa = OF_GOROUTINE(g, sp) + (step == GO_SYSTEMSTACK ? 8 : 0);
	}
	if (saves_bp)
		s->at.bp = read_word(s, cfa - 16);
	/* A stack that has moved has left the return address behind. */
	__u64 caller = step == GO_MORESTACK ? OF_GOROUTINE(g, pc) : read_word(s, cfa - 8);
	if (s->window.fault)
		return finish(s, HANDED_OVER);
	s->at.exact = step == GO_INJECTED;
	s->at.site = caller - !s->at.exact;
	s->at.sp = cfa;
	s->saved.bx = s->saved.r13 = s->saved.r15 = s->saved.stale = 0;
	return 0;
}
