/* The registers that PHP's interpreter pins, and the code of OPcache's JIT. step_x86.go does the same. */
#pragma once

#include "../../core/memory.h"
#include "../../core/x86_64/registers.h"

/* The loop stores the leaf's instruction in its frame only before it does something that may fail. */
INLINE __u64 php_pinned_instruction(void)
{
	return ((struct user_registers *)bpf_task_pt_regs(bpf_get_current_task_btf()))->r15;
}

/* The loop jumps to compiled code, which runs in the loop's frame. So the step is that of the loop's own body. */
INLINE int php_enter_loop(struct scratch *s)
{
	struct php_build *b = &s->php.build;
	__u64 bias = s->space.instances[RUNTIME_php].bias, base = b->loop_keeps_bp ? s->at.bp : s->at.sp;
	__u64 caller = user_word(base + b->loop_frame_bytes - 8) - bias;
	if (!b->loop_body || base - s->at.sp >= PHP_LOOP_FRAME_BYTES || caller < b->text_start || caller >= b->text_end)
		return DECLINED;
	s->at.site = bias + b->loop_body;
	s->at.unproven = 0;
	return GO_ON;
}
