/*
 * Allocation by stack. The code that fills a capability's nursery is a fair sample of all that went into it. Large
 * objects lie outside it, and are seen one by one.
 */
#pragma once

#include "../../core/memory.h"
#include "../../core/totals.h"

enum haskell_site { HASKELL_TO_SCHEDULER, HASKELL_LARGE_OBJECT };
enum haskell_return { HASKELL_HEAP_OVERFLOW = 1, HASKELL_YIELDING = 3 };

#define HASKELL_NURSERY_IN_BASE 0x378
#define HASKELL_NEXT_IN_BLOCK 16
#define HASKELL_PREVIOUS_IN_BLOCK 24
#define HASKELL_MOST_WORDS (1ULL << 37)
/* Where collections come before the nursery is full, the code that a timer stops has to stand in, for so many words. */
#define HASKELL_OVERDUE_WORDS (2 << 20)
/* The frame that enters a thunk is defined so near to stg_gc_noregs. */
#define HASKELL_NEARBY_BYTES 4096
#define HASKELL_FIRST_FUN 8
#define HASKELL_FIRST_THUNK 15
#define HASKELL_LAST_THUNK 22

INLINE __u32 haskell_type_of(__u64 info) { return user_word(info - 8); }

/* A function or a thunk whose first heap check fails has no frame yet, but its closure is saved. Returns its code, or zero. */
GLOBAL __u64 haskell_entered_code(__u64 sp, __u64 instruction)
{
	__u64 info = user_word(sp), is_function = haskell_type_of(info) == RET_FUN;
	if (!is_function && info - instruction + HASKELL_NEARBY_BYTES > 2 * HASKELL_NEARBY_BYTES)
		return 0;
	__u64 code = user_word(user_word(sp + (is_function ? 16 : 8)) & ~7ULL), type = haskell_type_of(code);
	return type >= (is_function ? HASKELL_FIRST_FUN : HASKELL_FIRST_THUNK) && type <= HASKELL_LAST_THUNK ? code : 0;
}

GLOBAL int haskell_weigh(struct scratch *s)
{
	if (!s)
		return 0;
	struct user_registers *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 words = s->hit.operand, base = registers->r13, reason = registers->ax;
	if (s->hit.role == HASKELL_LARGE_OBJECT) {
		if (words < HASKELL_MOST_WORDS) {
			s->hit.bytes = 8 * words;
			leave_out_of_total(s, registers->di, words);
		}
		return 0;
	}
	__u64 block = user_word(base + HASKELL_NURSERY_IN_BASE), least = ~0ULL;
	if (reason == HASKELL_HEAP_OVERFLOW && !user_word(block + HASKELL_NEXT_IN_BLOCK))
		least = 0;
	/* A timer that expires during a collection stops whatever runs next, in the first block. */
	else if (reason == HASKELL_YIELDING && user_word(block + HASKELL_PREVIOUS_IN_BLOCK))
		least = HASKELL_OVERDUE_WORDS;
	s->hit.bytes = 8 * take_growth(s, base - BASE_IN_CAPABILITY, words, least);
	if (s->hit.bytes)
		s->hit.code = haskell_entered_code(registers->bp, registers->ip);
	return 0;
}
