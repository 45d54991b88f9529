/* The walk of the current thread's user stack. */
#pragma once

#include "hooks.h"
#include "mappings.h"
#include "quick.h"
#include "view.h"
#include "x86_64/start.h"

/* These bound the time spent in one interrupt. A step is one frame, or a run of standard ones. */
#define MAX_STEPS 16384
#define MAX_DEPTH 131072

/* Takes one step, and returns whether the walk is over. What the quick loop leaves is taken a frame at a time. */
GLOBAL int step(struct scratch *s)
{
	if (!s)
		return 1;
	if (s->at.depth > MAX_DEPTH)
		return finish(s, TOO_DEEP);
	if (s->inside)
		return ask_runtime(s, s->inside - 1, HOOK_STEP);
	int pace = !s->at.unproven && s->at.depth >= s->saved.careful_depth ? step_quickly(s) : STOPPED;
	if (pace != STOPPED)
		return pace == AT_FIRST_FRAME && finish(s, COMPLETE);
	if (is_past_outermost_frame(&s->at))
		return finish(s, COMPLETE);
	if (s->at.site + 1 == s->top.trampoline && s->top.trampoline && take_pending_return(s, 0))
		return 0;
	__u64 site = s->at.site;
	int result = find_mapping(s, site);
	if (result != FOUND)
		return finish(s, result == NO_ROOM ? OVER_BUDGET : HANDED_OVER);
	__u64 frame = site + s->mapping.bias;
	find_rule(s, frame);
	if (s->mapping.flags & FILE_NOT_ELF && !s->space.is_recalled)
		recall_instances(s);
	int answer = s->rule.kind == RULE_NONE && s->space.present ? ask_runtimes(s, HOOK_CLAIM) : DECLINED;
	if (answer != DECLINED)
		return answer;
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
	if (s->rule.kind == RULE_NONE && !(s->mapping.flags & FILE_LOST) && (answer = ask_runtimes(s, HOOK_ENTER)) != DECLINED)
		return answer;
	/* No call comes before a signal's return address. */
	push_frame(s, frame + (is_signal && !s->at.exact));
	if (s->mapping.flags & FILE_LOST)
		return finish(s, FILE_UNREADABLE);
	if (s->rule.kind == RULE_DEFERRED && (answer = ask_runtimes(s, HOOK_FOLLOW)) != DECLINED)
		return answer;
	return step_by_rule(s);
}
LOOP_BODY(step)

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
	s->top.registers = (__u64)registers;
	start_walk(s, task, registers);
	s->inside = s->saved.signal_context = s->saved.careful_depth = s->saved.stale = s->window.fault = 0;
	s->stack.outcome = TOO_DEEP;
	reset_window(s, task, mm);
	warm_placed_rules(s, s->space.id == mm->context.ctx_id);
	refresh_mappings(s, mm);
	forget_views(s);
	tell_runtimes(s, HOOK_BEGIN);
	LOOP(step, MAX_STEPS, s);
	if (s->stack.outcome == HANDED_OVER)
		prefer_learned_rule(s);
	return 0;
}
