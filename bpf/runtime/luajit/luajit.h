/* Leaving LuaJIT's compiled traces. luajit_x86.go does the same, and has the reasons. */
#pragma once

#include "../../core/instances.h"
#include "../../core/memory.h"
#include "../../core/window.h"

enum { LUAJIT_STATE = 16, LUAJIT_R15 = 48, LUAJIT_RBX = 56, LUAJIT_RBP = 64, LUAJIT_RETURN = 72, LUAJIT_FRAME_BYTES = 80 };
enum { LUAJIT_STATE_FRAME = 80, LUAJIT_FRAME_FLAGS = 3, LUAJIT_R13_BELOW = 8, LUAJIT_TRIES = 72 };

INLINE int luajit_is_frame(struct scratch *s)
{
	__u64 state = read_word(s, s->luajit.frame + LUAJIT_STATE);
	return state && state % 8 == 0 && (user_word(state + LUAJIT_STATE_FRAME) & ~LUAJIT_FRAME_FLAGS) == s->luajit.frame;
}

GLOBAL int luajit_claim(struct scratch *s)
{
	if (!s)
		return DECLINED;
	s->luajit.frame = s->at.sp + 15 & ~15ULL;
#pragma nounroll
	for (int tries = 0; !luajit_is_frame(s); s->luajit.frame += 16) {
		if (++tries == LUAJIT_TRIES || s->window.fault) {
			/* A search that has run off the stack is no fault of the step that follows. */
			s->window.fault = 0;
			return DECLINED;
		}
	}
	__u64 frame = s->luajit.frame;
	note_address(s);
	push_frame(s, s->at.site + s->mapping.bias);
	s->saved.r13 = read_word(s, frame - LUAJIT_R13_BELOW);
	s->saved.r15 = read_word(s, frame + LUAJIT_R15);
	s->saved.bx = read_word(s, frame + LUAJIT_RBX);
	s->at.bp = read_word(s, frame + LUAJIT_RBP);
	s->at.site = read_word(s, frame + LUAJIT_RETURN) - 1;
	s->at.sp = frame + LUAJIT_FRAME_BYTES;
	s->at.exact = s->at.unproven = s->saved.stale = 0;
	return s->window.fault ? finish(s, STACK_UNREADABLE) : GO_ON;
}

INLINE int luajit_hook(struct scratch *s, enum hook hook)
{
	return hook == HOOK_CLAIM && is_present(s, RUNTIME_luajit) && s->mapping.flags & FILE_NOT_ELF ? luajit_claim(s) : DECLINED;
}
