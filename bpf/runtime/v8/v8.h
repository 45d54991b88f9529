/* V8's frames, which are linked by rbp and continue the native stack. userspace/internal/runtimes/v8 takes the same steps. */
#pragma once

#include "../../core/quick.h"
#include "../../core/x86_64/native.h"
#include "copy.h"

/* Bounds the distance from one frame to the next. Arguments can fill most of a stack. */
#define V8_LARGEST_FRAME (64 << 20)
#define V8_MAX_NOTED 4096

/* Whether s->mapping has a site in code that a JIT made, or in the builtins, which V8 may have mapped a second time. */
GLOBAL int v8_is_own_code(struct scratch *s, __u64 site)
{
	if (!s || !LOAD_BUILD(s, v8))
		return 0;
	struct v8_walk *w = &s->v8;
	__u64 offset = site + s->mapping.bias - ((__u64)w->file << 32) - w->build.builtins;
	if (offset >= w->build.builtins_size)
		return s->mapping.flags & FILE_NOT_ELF;
	w->builtins = site - offset;
	w->builtins_bias = s->mapping.bias;
	return 1;
}

/* Sets w->frame. What lies below sp has yet to be written. */
INLINE int v8_take_frame(struct scratch *s, __u64 sp, __u64 fp)
{
	if (fp - sp > V8_LARGEST_FRAME || fp % 8)
		return 0;
	struct v8_frame *frame = &s->v8.frame;
	__u64 first = fp - __builtin_offsetof(struct v8_frame, caller_fp), at = first - s->window.start;
	if (!is_in_window(s, at, sizeof(*frame))) {
		if (!bring_into_window(s, first, sizeof(*frame)))
			return 0;
		at = 0;
	}
	OPAQUE(at);
	if (at > WINDOW_BYTES - sizeof(*frame))
		return 0;
	*frame = *(struct v8_frame *)(s->window.bytes + at);
	if (first < sp)
		frame->bytecode = 0;
	if (fp - 16 < sp)
		frame->function = 0;
	if (fp - 8 < sp)
		frame->context = 0;
	return 1;
}

GLOBAL int v8_load_frame(struct scratch *s, __u64 sp, __u64 fp) { return s && v8_take_frame(s, sp, fp); }

INLINE void v8_push_native(struct scratch *s, __u64 site)
{
	__u64 bias = s->v8.builtins_bias;
	if (!v8_is_builtin(&s->v8, site)) {
		bias = FRAME_OF_KIND(FRAME_ADDRESS);
		note_address(s);
	}
	push_frame(s, site + bias);
}

INLINE void v8_push_named(struct scratch *s) { push_script_frame(s, RUNTIME_v8, s->v8.id, s->v8.print, s->v8.position); }

INLINE int v8_return(struct scratch *s, __u64 address, __u64 sp)
{
	s->at.site = address - 1;
	s->at.sp = sp;
	s->at.exact = 0;
	s->at.unproven = 1;
	return GO_ON;
}

/* Where the return address is, if the next instruction enters or leaves a frame, or else zero. */
INLINE __u64 v8_return_slot(struct scratch *s)
{
	__u32 next;
	if (!READ(next, s->at.site))
		return 0;
	if ((__u8)next == 0xc3 || (__u8)next == 0xc2 || next == 0xe5894855)
		return s->at.sp;
	return (next & 0xffffff) == 0xe58948 ? s->at.sp + 8 : 0;
}

/*
 * An interrupted instruction may be outside any frame: in a prologue or an epilogue, or in one of the many builtins
 * that make none. Then rbp is the caller's. Returns DECLINED when the frame at rbp is to be stepped next.
 */
GLOBAL int v8_step_leaf(struct scratch *s)
{
	if (!s)
		return ENDED;
	struct v8_walk *w = &s->v8;
	__u64 site = s->at.site, sp = s->at.sp, slot = v8_return_slot(s);
	int has_frame = v8_load_frame(s, sp, s->at.bp), is_builtin = v8_is_builtin(w, site);
	if (!has_frame && !slot)
		return DECLINED;
	int is_script = !is_builtin && has_frame && w->frame.context != w->build.wasm_marker &&
			v8_code_at(s, site, recall(v8_memo_key(s, site))) && w->kind >= w->build.baseline_kind;
	if (!slot && (is_script ? v8_owns_frame(s) : !is_builtin && !v8_is_object(w->frame.context)))
		return DECLINED;
	if (is_script && w->kind > w->build.baseline_kind) {
		v8_name_optimised(w, site);
		v8_push_named(s);
	} else {
		v8_push_native(s, site);
	}
	if (slot)
		return v8_return(s, read_word(s, slot), slot + 8);
	w->is_shown = 1;
	/* Only compiled code needs its return address found. A builtin's own frame may hold a stale one. */
	if (s->at.bp - sp < 16 || (!is_script && (!v8_open_function(s) || w->is_builtin_function || w->frame.bytecode == w->data)))
		return DECLINED;
	__u64 caller = read_word(s, sp);
	if (!may_be_address(caller) || find_mapping(s, caller - 1) != FOUND || !v8_is_own_code(s, caller - 1))
		return DECLINED;
	if (!is_script && v8_is_builtin(w, caller - 1))
		return DECLINED;
	w->is_shown = 0;
	w->is_guess = 1;
	v8_return(s, caller, sp + 8);
	return DECLINED;
}

/* Steps the frame at rbp. The memo is that of its site. */
GLOBAL int v8_step(struct scratch *s, __u64 memo)
{
	if (!s)
		return ENDED;
	struct v8_walk *w = &s->v8;
	__u64 site = s->at.site, fp = s->at.bp;
	int is_builtin = v8_is_builtin(w, site);
	if (!v8_take_frame(s, s->at.sp, fp)) {
		/* Another JIT's code need not keep frame pointers. */
		if (!is_builtin && !s->inside)
			return DECLINED;
		v8_push_native(s, site);
		return finish(s, BAD_RUNTIME_STACK + RUNTIME_v8);
	}
	int is_made = !is_builtin && !w->is_shown;
	if (v8_identify(s, is_made ? site : 0, is_made ? memo : 0))
		v8_push_named(s);
	else if (!w->is_shown)
		v8_push_native(s, site);
	w->is_shown = w->is_guess = 0;
	s->at.bp = w->frame.caller_fp;
	s->saved.bx = choose(s->saved.stale, s->saved.bx, 0);
	s->saved.r13 = choose(s->saved.stale, s->saved.r13, 0);
	s->saved.r15 = choose(s->saved.stale, s->saved.r15, 0);
	s->inside = RUNTIME_v8 + 1;
	return v8_return(s, w->frame.return_address, fp + 16);
}

INLINE int v8_claim(struct scratch *s)
{
	if (!is_present(s, RUNTIME_v8) || !v8_is_own_code(s, s->at.site))
		return DECLINED;
	int answer = s->at.exact ? v8_step_leaf(s) : DECLINED;
	return answer != DECLINED ? answer : v8_step(s, recall(v8_memo_key(s, s->at.site)));
}

/* Code that has a memo is V8's, which spares the search for its mapping. */
INLINE int v8_go_on(struct scratch *s)
{
	__u64 memo = 0;
	if (v8_is_builtin(&s->v8, s->at.site) || (memo = recall(v8_memo_key(s, s->at.site))))
		return v8_step(s, memo);
	s->inside = 0;
	return GO_ON;
}

/*
 * By the time that user space walks a hand-over, functions have moved. So this follows rbp, which V8's and Node's C++
 * keep too, on from where the walk stopped, and notes each script frame as a run whose anchor is its frame pointer.
 */
GLOBAL int v8_note_frame(struct scratch *s)
{
	if (!s)
		return 1;
	struct v8_walk *w = &s->v8;
	__u64 site = w->site, fp = w->fp;
	if (!v8_load_frame(s, fp - sizeof(w->frame), fp))
		return 1;
	if (site && find_mapping(s, site) == FOUND && v8_is_own_code(s, site)) {
		int is_made = !v8_is_builtin(w, site);
		if (v8_identify(s, is_made ? site : 0, is_made ? recall(v8_memo_key(s, site)) : 0)) {
			push_link(s, RUNTIME_v8, w->id, w->print, w->position);
			end_run(s, RUNTIME_v8, fp);
		}
	}
	w->site = w->frame.return_address - 1;
	w->fp = w->frame.caller_fp;
	return w->fp - fp - 1 > V8_LARGEST_FRAME;
}
LOOP_BODY(v8_note_frame)

INLINE int v8_hook(struct scratch *s, enum hook hook)
{
	struct v8_walk *w = &s->v8;
	switch (hook) {
	case HOOK_BEGIN:
		w->builtins = w->function = w->size = w->is_shown = w->is_guess = 0;
		return DECLINED;
	case HOOK_CLAIM:
		return v8_claim(s);
	case HOOK_STEP:
		return v8_go_on(s);
	case HOOK_CHAIN:
		if (is_present(s, RUNTIME_v8) && s->stack.has_snapshot && s->at.bp - s->at.sp < V8_LARGEST_FRAME) {
			w->site = 0;
			w->fp = s->at.bp;
			LOOP(v8_note_frame, V8_MAX_NOTED, s);
		}
		return DECLINED;
	case HOOK_COPY_CODE:
		return v8_copy_code(s);
	default:
		return DECLINED;
	}
}
