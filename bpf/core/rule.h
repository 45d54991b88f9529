/* The compact unwind rule. unwindtables.Rule has the same layout. */
#pragma once

#include <linux/types.h>

/* Unless a kind says otherwise, the return address is at CFA-8 and the caller's rsp is the CFA. */
enum rule_kind {
	RULE_NONE,            /* no row covers the address */
	RULE_SP,              /* CFA = rsp + offset */
	RULE_BP,              /* CFA = rbp + offset */
	RULE_REGISTER,        /* CFA = reg + offset */
	RULE_DEREF,           /* CFA = *(reg + offset) + 8 * addend */
	RULE_PLT,             /* CFA = rsp + 8, and 8 more if (pc & 15) >= offset */
	RULE_RETURN_REGISTER, /* CFA = rsp + offset; the return address is in reg */
	RULE_SIGNAL,          /* rsp points at a ucontext */
	RULE_END,             /* the thread's first frame */
	RULE_OTHER,           /* only the full evaluator can step it */
	RULE_DEFERRED,        /* a runtime takes the step, which it knows by operand */
	RULE_CONTEXT_END,     /* a coroutine's first frame, which no call precedes */
	RULE_DEREF_TWICE,     /* CFA = **(reg + offset) + 8 * addend */
};

/* Set in kind for a rule that was not stated by the file: its return address must follow a call. */
#define RULE_DERIVED 0x80

/* A nibble of saved: 0 is unchanged, and n from 1 to 13 is stored at CFA - 8 * (n + 1). */
#define SAVED_AT_RBP 14 /* rbp only: stored where rbp points */
#define SAVED_LOST 15

struct rule {
	__s32 offset;
	__u8 kind;
	__u8 operand; /* low nibble: reg, by DWARF number; high nibble: addend */
	__u16 saved;  /* nibbles from the lowest: rbp, rbx, r13, r15 */
};
