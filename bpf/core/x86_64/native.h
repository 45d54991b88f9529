/* Stepping from a frame to its caller by a rule. */
#pragma once

#include "../rules.h"
#include "../window.h"

enum dwarf_register { RBX = 3, RBP = 6, RSP = 7, R12 = 12, R13 = 13, R14 = 14, R15 = 15 };

/* A nibble for each register by DWARF number: its word in struct pt_regs, and in a signal's sigcontext. */
#define WORDS_IN_PT_REGS 0x01236789f4ed5bcaULL
#define WORDS_IN_SIGCONTEXT 0x76543210fa89becdULL
#define SIGCONTEXT_IN_UCONTEXT 40
#define RIP_IN_SIGCONTEXT 16

/*
 * Few frames need rbx, r13 or r15, so the quick loop does not follow them. If they are stale, this goes back to where
 * they were right and returns nonzero: the caller gives up its step, and the walk comes here again with care.
 */
INLINE int rewind_if_stale(struct scratch *s)
{
	if (!s->saved.stale)
		return 0;
	s->saved.careful_depth = s->at.depth + 1;
	s->at = s->saved.checkpoint;
	s->saved.stale = 0;
	return 1;
}

INLINE __u64 context_word(struct scratch *s, __u64 word)
{
	return read_word(s, s->saved.signal_context + SIGCONTEXT_IN_UCONTEXT + 8 * word);
}

INLINE __u64 context_register(struct scratch *s, __u64 number)
{
	return context_word(s, WORDS_IN_SIGCONTEXT >> 4 * number & 15);
}

/* Returns zero if the register is not known. */
GLOBAL __u64 register_value(struct scratch *s, __u64 number)
{
	if (!s)
		return 0;
	switch (number) {
	case RSP:
		return s->at.sp;
	case RBP:
		return s->at.bp;
	case RBX:
		return s->saved.bx;
	case R13:
		return s->saved.r13;
	case R15:
		return s->saved.r15;
	}
	/* A callee may have saved these two. A scratch register is in use only if the callee leaves it alone, as in OpenSSL. */
	if (!s->at.exact && (number == R12 || number == R14))
		return 0;
	if (s->saved.signal_context)
		return context_register(s, number);
	__u64 value;
	bpf_probe_read_kernel(&value, sizeof(value), (__u64 *)s->top.registers + (WORDS_IN_PT_REGS >> 4 * number & 15));
	return value;
}

GLOBAL int step_out_of_signal(struct scratch *s)
{
	if (!s)
		return 1;
	s->saved.signal_context = s->at.sp;
	s->saved.r13 = context_register(s, R13);
	s->saved.r15 = context_register(s, R15);
	s->at.bp = context_register(s, RBP);
	s->saved.bx = context_register(s, RBX);
	s->at.sp = context_register(s, RSP);
	s->at.site = context_word(s, RIP_IN_SIGCONTEXT);
	s->at.exact = 1;
	s->saved.stale = 0;
	return s->window.fault ? finish(s, STACK_UNREADABLE) : 0;
}

/* Returns the caller's value of a register, given its nibble of the rule's saved and its value now. */
GLOBAL __u64 restored(struct scratch *s, __u64 cfa, __u64 saved, __u64 value)
{
	if (!s || !saved)
		return value;
	if (saved == SAVED_LOST)
		return 0;
	/* GCC goes on saying so after the epilogue of a realigned frame has restored rbp. */
	if (saved == SAVED_AT_RBP && (value < s->at.sp || value >= cfa))
		return value;
	return read_word(s, saved == SAVED_AT_RBP ? value : cfa - 8 * (saved + 1));
}

/* Returns the CFA by s->rule, or zero if that cannot be followed here. */
GLOBAL __u64 frame_address(struct scratch *s, __u32 kind)
{
	if (!s)
		return 0;
	__s64 offset = s->rule.offset;
	switch (kind) {
	case RULE_SP:
		return offset > 0 ? s->at.sp + offset : 0;
	case RULE_RETURN_REGISTER:
		return s->at.sp + offset;
	case RULE_PLT:
		return s->at.sp + ((__s64)(s->at.site & 15) >= offset ? 16 : 8);
	case RULE_BP:
		return s->at.bp > LOST_BP ? s->at.bp + offset : 0;
	case RULE_REGISTER:
	case RULE_DEREF:
	case RULE_DEREF_TWICE:
		break;
	default:
		return 0;
	}
	__u64 base = register_value(s, s->rule.operand & 15);
	if (base <= LOST_BP)
		return 0;
	__u64 address = base + offset;
	if (kind == RULE_DEREF_TWICE)
		address = read_word(s, address);
	return kind == RULE_REGISTER ? address : read_word(s, address) + 8 * (s->rule.operand >> 4);
}

INLINE int needs_saved_registers(struct rule rule)
{
	__u8 kind = rule.kind & ~RULE_DERIVED, number = rule.operand & 15;
	int has_register = kind == RULE_REGISTER || kind == RULE_DEREF || kind == RULE_DEREF_TWICE || kind == RULE_RETURN_REGISTER;
	return has_register && number != RSP && number != RBP;
}

/* Steps by s->rule. What it cannot do goes to user space, which has the whole row. */
GLOBAL int step_by_rule(struct scratch *s)
{
	if (!s)
		return 1;
	__u32 kind = s->rule.kind & ~RULE_DERIVED;
	if (kind == RULE_END || kind == RULE_CONTEXT_END)
		return finish(s, COMPLETE);
	if (kind == RULE_SIGNAL)
		return step_out_of_signal(s);
	__u64 cfa = frame_address(s, kind), saved = s->rule.saved;
	/* A rule may lead to another stack, which can lie anywhere, unless it is a guess that rbp is a frame pointer. */
	if (!cfa || (cfa == s->at.sp && kind != RULE_RETURN_REGISTER) || (cfa < s->at.sp && s->rule.kind == (RULE_BP | RULE_DERIVED)))
		return finish(s, HANDED_OVER);
	__u64 caller = kind == RULE_RETURN_REGISTER ? register_value(s, s->rule.operand & 15) : 0;
	if (!s->saved.stale) {
		s->saved.bx = restored(s, cfa, saved >> 4 & 15, s->saved.bx);
		s->saved.r13 = restored(s, cfa, saved >> 8 & 15, s->saved.r13);
		s->saved.r15 = restored(s, cfa, saved >> 12, s->saved.r15);
	}
	s->at.bp = (saved & 15) == SAVED_LOST ? LOST_BP : restored(s, cfa, saved & 15, s->at.bp);
	if (kind != RULE_RETURN_REGISTER)
		caller = read_word(s, cfa - 8);
	if (s->window.fault)
		return finish(s, HANDED_OVER);
	s->at.site = caller - 1;
	s->at.sp = cfa;
	s->at.exact = 0;
	s->at.unproven = s->rule.kind & RULE_DERIVED;
	return 0;
}

/* Whether the bytes before an address are a call: E8 and a displacement, or FF /2 in any of its lengths. */
GLOBAL int follows_call(__u64 address)
{
	__u64 code;
	if (bpf_probe_read_user(&code, sizeof(code), (void *)address - sizeof(code)))
		return 0;
	if ((code >> 24 & 0xff) == 0xe8)
		return 1;
#pragma nounroll
	for (__u64 length = 2; length <= 7; length++) {
		__u64 call = code >> 8 * (8 - length), mode = call >> 14 & 3, base = call >> 8 & 7;
		if ((call & 0x38ff) != 0x10ff)
			continue;
		__u64 indexed = mode != 3 && base == 4;
		if (indexed)
			base = call >> 16 & 7;
		if (length == 2 + indexed + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0))
			return 1;
	}
	return 0;
}

/* JIT code is walked by frame pointers, but for a function's first and last instructions, where rbp is the caller's. */
GLOBAL int choose_jit_rule(struct scratch *s)
{
	if (!s)
		return 0;
	note_address(s);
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
