/* Stepping out of YJIT's code. step_x86.go does the same. */
#pragma once

#include "../../core/x86_64/native.h"
#include "code.h"

#define RUBY_JIT_WORDS 24

/* Whether a word leads back to a call through a pointer in the interpreter. */
GLOBAL int ruby_is_jit_return(struct scratch *s, __u64 word)
{
	__u64 code;
	if (!s || word < ruby_address(s, s->ruby.build.text_start) || word >= ruby_address(s, s->ruby.build.text_end) ||
	    !READ(code, word - sizeof(code)))
		return 0;
	return (code >> 48 & 0xf8ff) == 0xd0ff || (code >> 16 & 0xf8ff) == 0x90ff;
}

/* Compiled methods jump to each other within one small native frame, which has nothing in it but saved registers. */
INLINE int ruby_leave_jit(struct scratch *s)
{
	__u64 slot = s->at.sp | 8;
#pragma nounroll
	for (int i = 0; i < RUBY_JIT_WORDS / 2; i++, slot += 16) {
		__u64 word = user_word(slot);
		if (!ruby_is_jit_return(s, word))
			continue;
		/* Such code keeps a frame pointer. */
		if (s->at.bp - s->at.sp < slot - s->at.sp)
			return DECLINED;
		note_address(s);
		push_frame(s, s->at.site + s->mapping.bias);
		s->at.site = word - 1;
		s->at.sp = slot + 8;
		s->at.exact = s->at.unproven = 0;
		s->saved.bx = s->saved.r13 = s->saved.r15 = s->saved.stale = 0;
		return GO_ON;
	}
	return DECLINED;
}
