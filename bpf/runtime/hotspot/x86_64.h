/* How much of its frame compiled code has at an instruction. shape_x86.go does the same in Go. */
#pragma once

#include "../../core/memory.h"

enum hotspot_shape {
	HOTSPOT_WHOLE,
	HOTSPOT_BARE,    /* only the return address */
	HOTSPOT_PUSHED,  /* that and rbp */
	HOTSPOT_UNSAVED, /* its whole size, but rbp is yet to be stored */
};

/* In words below rbp, in a frame of the interpreter. */
#define HOTSPOT_SENDER_SP 1
#define HOTSPOT_FRAME_METHOD 3
#define HOTSPOT_RAX 0

/* The first three bytes of instructions, lowest first. */
#define HOTSPOT_BANG 0x248489      /* mov [rsp+d32], eax */
#define HOTSPOT_GUARD 0x7f8141     /* cmp dword [r15+d8], i32: the entry barrier */
#define HOTSPOT_SUB_RSP 0xec8148   /* bit 9 makes the immediate a byte */
#define HOTSPOT_ADD_RSP 0xc48148   /* likewise */
#define HOTSPOT_PENDING 0x7f8149   /* cmp qword [r15+d8], i; likewise */
#define HOTSPOT_SET_RBP 0xec8b48   /* mov rbp, rsp */
#define HOTSPOT_SHORT_FORM 0x200

INLINE __u64 hotspot_three(__u64 word, int byte) { return word >> 8 * byte & 0xffffff; }
INLINE int hotspot_is_either_form(__u64 three, __u64 opcode) { return (three & ~HOTSPOT_SHORT_FORM) == opcode; }

/* before and next are the eight bytes on each side of the instruction's start. */
GLOBAL int hotspot_is_frame_gone(__u64 before, __u64 next)
{
	__u64 three = hotspot_three(next, 0), last = before >> 56;
	/* ret; a poll for a safepoint, and then ret; cmp rsp, [r15+d] */
	if ((__u8)next == 0xc3 || (__u32)next == 0xc3028541 || three == 0xa73b49 || three == 0x673b49)
		return 1;
	/* ja, jne or test, and then ret */
	if ((__u8)(next >> 48) == 0xc3 && ((__u16)next == 0x870f || (__u16)next == 0x850f || (__u16)next == 0x0585))
		return 1;
	/* after leave, and after add rsp and pop rbp */
	if (last == 0xc9)
		return hotspot_is_either_form(three, HOTSPOT_PENDING);
	return last == 0x5d && (hotspot_three(before, 3) == (HOTSPOT_ADD_RSP | HOTSPOT_SHORT_FORM) || hotspot_three(before, 0) == HOTSPOT_ADD_RSP);
}

GLOBAL int hotspot_shape_at(__u64 pc, int in_prologue)
{
	__u64 code[2];
	if (!READ(code, pc - 8))
		return HOTSPOT_WHOLE;
	__u64 before = code[0], next = code[1], three = hotspot_three(next, 0);
	if ((__u8)next == 0x5d)
		return HOTSPOT_PUSHED;
	if (hotspot_is_either_form(three, HOTSPOT_SUB_RSP) || three == HOTSPOT_SET_RBP)
		if (before >> 56 == 0x55 || before >> 32 == ((__u64)HOTSPOT_SET_RBP << 8 | 0x55))
			return HOTSPOT_PUSHED;
	if ((__u16)next == 0x4855 || (three == HOTSPOT_BANG && (__u8)(next >> 48) == 0xff) || hotspot_is_frame_gone(before, next))
		return HOTSPOT_BARE;
	if (!in_prologue)
		return HOTSPOT_WHOLE;
	/* mov [rsp+d], rbp */
	if (three == 0x6c8948 || three == 0xac8948)
		return HOTSPOT_UNSAVED;
	/* All that follows the making of the frame is the entry barrier: its padding, its test, a jump and a call. */
	if ((__u8)next == 0xe8 || hotspot_three(before, 0) == HOTSPOT_GUARD)
		return HOTSPOT_WHOLE;
#pragma nounroll
	for (int padding = 0; padding < 4; padding++)
		if (hotspot_three(next, padding) == HOTSPOT_GUARD)
			return HOTSPOT_WHOLE;
	return HOTSPOT_BARE;
}

/* C1 passes two words on the stack to its check of a subtype, and pops them right after the call. */
INLINE __u64 hotspot_popped_after(__u64 pc)
{
	__u64 next = user_word(pc);
	return (next & 0xf8) == 0x58 || (next & 0xf8ff) == 0x5841 ? 16 : 0;
}
