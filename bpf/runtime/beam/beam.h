/* The ends of the stacks of Erlang's JIT, whose frames between are walked by frame pointers. beam_x86.go does the same. */
#pragma once

#include "../../core/instances.h"
#include "../../core/memory.h"

enum { BEAM_FRAME_POINTERS = 1 };

GLOBAL int beam_claim(struct scratch *s)
{
	if (!s)
		return DECLINED;
	struct beam_walk *b = &s->beam;
	struct instance *in = &s->space.instances[RUNTIME_beam];
	if (!b->normal_exit) {
		struct runtime_file *file = runtime_file_of(in->file);
		if (!file)
			return DECLINED;
		b->build = file->build.beam;
		b->normal_exit = user_word(in->bias + b->build.normal_exit);
		b->may_change_stacks = (__u32)user_word(in->bias + b->build.frame_layout) == BEAM_FRAME_POINTERS;
	}
	if (!s->at.exact && s->at.site + 1 == b->normal_exit)
		return finish(s, COMPLETE);
	__u64 last = frame_index(s->at.depth - 1);
	OPAQUE(last);
	__u64 callee = !s->at.exact && last < LEAF_FRAMES + ROOT_FRAMES ? s->frames[last] - ((__u64)in->file << 32) : 0;
	int is_scheduler = callee >= b->build.scheduler_start && callee < b->build.scheduler_end;
	if (!is_scheduler && !(b->may_change_stacks && s->at.bp > LOST_BP && s->at.bp < s->at.sp))
		return DECLINED;
	note_address(s);
	push_frame(s, s->at.site + s->mapping.bias);
	if (is_scheduler)
		return finish(s, COMPLETE);
	b->may_change_stacks = s->at.exact = s->at.unproven = 0;
	s->at.sp = s->at.bp + 16;
	s->at.site = user_word(s->at.bp + 8) - 1;
	s->at.bp = user_word(s->at.bp);
	return GO_ON;
}

INLINE int beam_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_BEGIN)
		s->beam.normal_exit = 0;
	return hook == HOOK_CLAIM && is_present(s, RUNTIME_beam) && s->mapping.flags & FILE_NOT_ELF ? beam_claim(s) : DECLINED;
}
