/* Walking the frames of HotSpot's generated code, which continue the native stack. step.go does the same in Go. */
#pragma once

#include "../../core/x86_64/native.h"
#include "copy.h"
#include "quick.h"

/* The codes of the frames that stand for the interpreter between two methods, and for frames that lie in the heap. */
#define HOTSPOT_BETWEEN 1
#define HOTSPOT_PARKED 2
/* Bounds a method's arguments and locals, and with them the distance of its sender's rsp. */
#define HOTSPOT_LOCALS_BYTES (1 << 19)
#define HOTSPOT_ARGUMENT_BYTES 4096
#define HOTSPOT_CALL_STUB_BYTES 256
#define HOTSPOT_PUSHED_WORDS 11
#define HOTSPOT_ENTRY_PLACES 16
/* How the names of blobs begin. */
#define HOTSPOT_ADAPTERS 0x2f433249 /* "I2C/" */
#define HOTSPOT_ROUTINES 0x62757453 /* "Stub" */

INLINE int hotspot_fail(struct scratch *s)
{
	s->inside = 0;
	return finish(s, s->window.fault ? STACK_UNREADABLE : BAD_RUNTIME_STACK + RUNTIME_hotspot);
}

/* Moves to a caller. Generated code keeps no register but rbp for it. */
INLINE int hotspot_move(struct scratch *s, __u64 pc, __u64 sp, __u64 bp)
{
	if (s->window.fault || sp < s->at.sp + !s->at.exact)
		return hotspot_fail(s);
	s->at.site = pc - 1;
	s->at.sp = sp;
	s->at.bp = bp;
	s->at.exact = 0;
	return GO_ON;
}

/* Steps a frame that ends in rbp and the return address. sp is the caller's, or zero for what lies above those. */
GLOBAL int hotspot_pop(struct scratch *s, __u64 cfa, __u64 sp)
{
	if (!s)
		return ENDED;
	__u64 at = cfa - 16 - s->window.start;
	if (!is_in_window(s, at, 16)) {
		s->window.fault |= !slide_window(s, cfa - 16, 16);
		at = 0;
	}
	OPAQUE(at);
	__u64 *words = (__u64 *)(s->window.bytes + at % WINDOW_BYTES);
	return hotspot_move(s, words[1], sp ?: cfa, words[0]);
}

/* A word of the stack that is only tried: if it cannot be read, the walk goes on. */
INLINE __u64 hotspot_peek(struct scratch *s, __u64 address)
{
	__u64 word = read_word(s, address);
	s->window.fault = 0;
	return word;
}

/* Whether generated code can return to an address. The interpreter pushes addresses that follow no call. */
GLOBAL int hotspot_is_return(struct scratch *s, __u64 pc)
{
	return s && (hotspot_is_interpreter(&s->hotspot, pc) || (hotspot_is_code(s, pc) && follows_call(pc)));
}

/* Returns what hotspot_find_bytecode does for the frame at rbp, if that is the interpreter's. */
INLINE __u64 hotspot_frame_bytecode(struct scratch *s, __u64 *method)
{
	__u64 slot = s->at.bp - s->hotspot.build.frame_bcp;
	if (slot - s->at.sp >= HOTSPOT_LOCALS_BYTES)
		return 0;
	__u64 bcp = hotspot_peek(s, slot);
	*method = hotspot_peek(s, s->at.bp - 8 * HOTSPOT_FRAME_METHOD);
	return hotspot_find_bytecode(s, *method, bcp);
}

/*
 * Steps an interpreter that is entering or leaving a method, where rbp is not that of a whole frame of its own.
 * On the way in r13 has the sender's rsp, and on the way out rbx has. The return address is in turn on top and in a register.
 */
GLOBAL int hotspot_step_between(struct scratch *s)
{
	if (!s)
		return ENDED;
	__u64 sp = s->at.sp, bp = s->at.bp, sender = s->saved.r13, pc = hotspot_peek(s, sp);
	int is_entering = sender - sp < HOTSPOT_LOCALS_BYTES;
	if (bp - sp < s->hotspot.build.frame_bcp) {
		push_script_frame(s, RUNTIME_hotspot, HOTSPOT_BETWEEN, 0, 0);
		return hotspot_pop(s, bp + 16, bp == sp ? sender : read_word(s, bp - 8 * HOTSPOT_SENDER_SP));
	}
	if (!is_entering)
		sender = s->saved.bx;
	else if (pc == bp)
		pc = hotspot_peek(s, sp + 8);
	if (sender - sp >= HOTSPOT_LOCALS_BYTES)
		return DECLINED;
	if (!hotspot_is_return(s, pc)) {
		pc = is_entering ? register_value(s, HOTSPOT_RAX) : s->saved.r13;
		if (!hotspot_is_return(s, pc))
			return DECLINED;
	}
	push_script_frame(s, RUNTIME_hotspot, HOTSPOT_BETWEEN, 0, 0);
	/* An interpreted caller is found by rbp alone. */
	return hotspot_move(s, pc, hotspot_is_interpreter(&s->hotspot, pc) ? sp : sender, bp);
}

GLOBAL int hotspot_step_interpreted(struct scratch *s)
{
	if (!s)
		return ENDED;
	int answer = s->at.exact ? hotspot_step_between(s) : DECLINED;
	if (answer != DECLINED)
		return answer;
	__u64 method = 0, found = hotspot_frame_bytecode(s, &method);
	if (!found)
		return hotspot_fail(s);
	/* The frame has the bytecode of its last call, and r13 the one at hand. */
	if (s->at.exact && s->saved.r13 >> 16)
		found = hotspot_find_bytecode(s, method, s->saved.r13) ?: found;
	push_script_frame(s, RUNTIME_hotspot, method, found, found >> 32);
	return hotspot_pop(s, s->at.bp + 16, read_word(s, s->at.bp - 8 * HOTSPOT_SENDER_SP));
}

/* Steps a compiled method at any of its instructions. */
GLOBAL int hotspot_step_interrupted(struct scratch *s)
{
	if (!s)
		return ENDED;
	struct hotspot_blob *blob = &s->hotspot.blob;
	int shape = blob->frame_bytes ? hotspot_shape_at(s->at.site, s->at.site - blob->address < blob->frame_complete) : HOTSPOT_BARE;
	__u64 cfa = s->at.sp + (shape == HOTSPOT_BARE ? 8 : shape == HOTSPOT_PUSHED ? 16 : blob->frame_bytes), pc = read_word(s, cfa - 8);
	if (shape == HOTSPOT_BARE || shape == HOTSPOT_UNSAVED)
		return hotspot_move(s, pc, cfa, s->at.bp);
	/* Some instructions borrow a word or two of the stack. */
	if (!hotspot_is_code(s, pc)) {
		if (hotspot_is_return(s, hotspot_peek(s, cfa)))
			cfa += 8;
		else if (hotspot_is_return(s, hotspot_peek(s, cfa + 8)))
			cfa += 16;
	}
	return hotspot_pop(s, cfa, 0);
}

/* A position is the offset of the next instruction in the blob, doubled, plus one unless it follows a call. */
GLOBAL int hotspot_step_compiled(struct scratch *s)
{
	if (!s)
		return ENDED;
	struct hotspot_blob *blob = &s->hotspot.blob;
	__u64 offset = s->at.site + !s->at.exact - blob->address;
	/* A frame that is to be deoptimised returns to a handler, and keeps the address that it had. */
	if (!s->at.exact && (offset == blob->deopt_handler || offset == blob->deopt_handle_handler))
		offset = read_word(s, s->at.sp + blob->original_pc) - blob->address;
	else if (!s->at.exact)
		hotspot_memorise_call(s);
	push_script_frame(s, RUNTIME_hotspot, blob->address, blob->print, 2 * offset + s->at.exact);
	return s->at.exact ? hotspot_step_interrupted(s) : hotspot_pop(s, s->at.sp + blob->frame_bytes, 0);
}

/* Whether rbp is the frame pointer of the stub at hand, and not what it has inherited from an interpreted frame. */
GLOBAL int hotspot_has_frame_pointer(struct scratch *s)
{
	__u64 method;
	return s && s->at.bp - s->at.sp < HOTSPOT_LOCALS_BYTES && hotspot_is_return(s, hotspot_peek(s, s->at.bp + 8)) &&
	       !hotspot_frame_bytecode(s, &method);
}

/* The virtual machine calls some stubs itself. Its code lies before its variables. */
INLINE int hotspot_may_call_stub(struct scratch *s, __u64 pc)
{
	return pc - s->space.instances[RUNTIME_hotspot].bias < s->hotspot.build.heaps ? follows_call(pc) : hotspot_is_return(s, pc);
}

/* Steps a stub that has only pushed registers, if any, and so many at most. */
GLOBAL int hotspot_step_frameless(struct scratch *s, __u64 words)
{
	if (!s)
		return ENDED;
	struct hotspot_walk *h = &s->hotspot;
	__u64 pc;
	h->cursor = s->at.sp;
#pragma nounroll
	for (__u64 i = 0;; i++) {
		pc = hotspot_peek(s, h->cursor);
		h->cursor += 8;
		if (hotspot_may_call_stub(s, pc))
			break;
		if (i == words || i == HOTSPOT_PUSHED_WORDS)
			return DECLINED;
	}
	__u64 sp = h->cursor;
	if (hotspot_is_interpreter(h, pc) || !hotspot_is_code(s, pc))
		return hotspot_move(s, pc, sp, s->at.bp);
	/* An adapter moves the return address to make room for arguments. */
	if (s->at.exact && s->saved.r13 - sp < HOTSPOT_ARGUMENT_BYTES && (__u32)user_word(h->blob.name) == HOTSPOT_ADAPTERS)
		sp = s->saved.r13;
	return hotspot_move(s, pc, sp + hotspot_popped_after(pc), s->at.bp);
}

/*
 * A virtual thread gets its frames back from the heap a few at a time, and the oldest on the stack returns to a barrier.
 * Above that and its arguments is the carrier's frame, which holds only a ContinuationEntry.
 */
GLOBAL int hotspot_step_to_carrier(struct scratch *s)
{
	if (!s)
		return ENDED;
	struct hotspot_walk *h = &s->hotspot;
	h->cursor = (s->at.sp + 15) & ~15ULL;
#pragma nounroll
	for (int i = 0; h->build.entry_bytes && i < HOTSPOT_ENTRY_PLACES; i++, h->cursor += 16) {
		if (hotspot_is_return(s, hotspot_peek(s, h->cursor + h->build.entry_bytes + 8))) {
			push_script_frame(s, RUNTIME_hotspot, HOTSPOT_PARKED, 0, 0);
			return hotspot_pop(s, h->cursor + h->build.entry_bytes + 16, 0);
		}
	}
	return hotspot_fail(s);
}

/* Nothing describes the frames of stubs, so each way is tried against where it leads. */
GLOBAL int hotspot_step_stub(struct scratch *s)
{
	if (!s)
		return ENDED;
	struct hotspot_blob *blob = &s->hotspot.blob;
	__u64 sp = s->at.sp, cfa = sp + blob->frame_bytes, offset = s->at.site - blob->address;
	if (!s->at.exact && cfa == sp && !follows_call(s->at.site + 1))
		return hotspot_step_to_carrier(s);
	/* An adapter that calls the virtual machine has its own rsp in r13. */
	__u32 name = cfa == sp ? user_word(blob->name) : 0;
	int is_adapting = name == HOTSPOT_ADAPTERS && !s->at.exact;
	if (is_adapting && rewind_if_stale(s)) {
		s->inside = 0;
		return GO_ON;
	}
	push_script_frame(s, RUNTIME_hotspot, blob->address, blob->print, offset);
	if (is_adapting)
		return hotspot_move(s, read_word(s, s->saved.r13), s->saved.r13 + 8, s->at.bp);
	int shape = s->at.exact ? hotspot_shape_at(s->at.site, 0) : HOTSPOT_WHOLE;
	if (shape == HOTSPOT_PUSHED)
		return hotspot_pop(s, sp + 16, 0);
	if (shape == HOTSPOT_BARE)
		return hotspot_move(s, read_word(s, sp), sp + 8, s->at.bp);
	if (s->at.site + HOTSPOT_CALL_STUB_BYTES - s->hotspot.call_return < HOTSPOT_CALL_STUB_BYTES * 3 / 2)
		return hotspot_pop(s, s->at.bp + 16, 0);
	/* Of the stubs that state no size, only routines leave room on the stack, where an old return address may lie. */
	int answer = cfa == sp && name != HOTSPOT_ROUTINES ? hotspot_step_frameless(s, 0) : DECLINED;
	if (answer != DECLINED)
		return answer;
	/* The stub of the entry barrier keeps a word of ones between rbp and the return address. */
	if (cfa == sp && s->at.bp - sp < HOTSPOT_ARGUMENT_BYTES && hotspot_peek(s, s->at.bp + 8) == -1)
		return hotspot_move(s, read_word(s, s->at.bp + 16), s->at.bp + 24, read_word(s, s->at.bp));
	/* The size that a stub states is that of its largest frame, and rbp shows if it has made another. */
	int has_pointer = hotspot_has_frame_pointer(s), is_early = s->at.exact && offset < blob->frame_complete;
	if (has_pointer && s->at.bp < cfa)
		return hotspot_pop(s, s->at.bp + 16, 0);
	if (cfa != sp && !is_early && hotspot_is_code(s, hotspot_peek(s, cfa - 8)))
		return hotspot_pop(s, cfa, 0);
	/* Before a call, a stub with no frame only aligns the stack. */
	answer = has_pointer ? DECLINED : hotspot_step_frameless(s, s->at.exact ? HOTSPOT_PUSHED_WORDS : 1);
	if (answer != DECLINED)
		return answer;
	/* What is left is a stub through which native code calls Java. */
	return has_pointer || (!s->at.exact && !hotspot_is_code(s, hotspot_peek(s, s->at.bp + 8))) ? hotspot_pop(s, s->at.bp + 16, 0) : hotspot_fail(s);
}

/* For HOOK_STEP. It is inlined, since Linux 6.1 allows no deeper calls. */
INLINE int hotspot_step(struct scratch *s)
{
	struct hotspot_walk *h = &s->hotspot;
	if (!s->at.exact && hotspot_step_quickly(s))
		return GO_ON;
	int answer, is_guess = s->at.site + 1 != h->call_return || s->at.exact;
	if (hotspot_is_interpreter(h, s->at.site))
		return hotspot_step_interpreted(s);
	h->has_started |= !is_guess;
	if (!is_guess)
		answer = hotspot_pop(s, s->at.bp + 16, 0);
	else if (!hotspot_find_blob(s, s->at.site))
		return hotspot_fail(s);
	else if (h->blob.is_method)
		return hotspot_step_compiled(s);
	else
		answer = hotspot_step_stub(s);
	/* Only a stub is called by native code. */
	if (answer == GO_ON && s->inside && !hotspot_is_code(s, s->at.site)) {
		s->inside = s->saved.stale = s->saved.bx = s->saved.r13 = s->saved.r15 = 0;
		s->at.unproven = is_guess;
	}
	return answer;
}

GLOBAL int hotspot_claim(struct scratch *s)
{
	if (!s || !hotspot_load(s) || !hotspot_is_code(s, s->at.site))
		return DECLINED;
	hotspot_find_eras(s);
	s->hotspot.inlined_copies = s->hotspot.copied_pool = s->hotspot.blob.size = s->at.unproven = 0;
	s->inside = RUNTIME_hotspot + 1;
	return GO_ON;
}

INLINE int hotspot_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_CLAIM && is_present(s, RUNTIME_hotspot) && s->mapping.flags & FILE_NOT_ELF)
		return hotspot_claim(s);
	/* The copies are only a reserve, so user space is woken all the same. */
	if (hook == HOOK_COPY_CODE)
		hotspot_copy_code(s);
	return hook == HOOK_STEP ? hotspot_step(s) : DECLINED;
}
