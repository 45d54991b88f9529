/*
 * The seam for runtimes. Each has a function NAME_hook(s, hook), which is inlined with a constant hook, and so costs
 * only what it does for that one. A runtime that has no part in a hook, or does not know the frame, answers DECLINED.
 */
#pragma once

#include "scratch.h"

enum hook {
	/* A walk is about to take its first step. All runtimes are told. */
	HOOK_BEGIN,
	/*
	 * These four take a step: they push frames and move s->at, and answer GO_ON or what finish() returns. For the
	 * first three, s->mapping holds s->at.site, and no frame has been pushed for it unless the hook says so.
	 */
	HOOK_CLAIM,  /* the file has no rule for the code, or there is no file; asked only where a runtime is_present */
	HOOK_ENTER,  /* nor has user space derived one, and there is a file */
	HOOK_FOLLOW, /* s->rule is RULE_DEFERRED, and the frame has been pushed */
	HOOK_STEP,   /* the runtime has set s->inside, and gets every step until it clears that */
	/* The native walk is over or handed over. All runtimes that are present may add links, and then labels. */
	HOOK_CHAIN,
	HOOK_LABEL,
	/* A hand-over has been begun. All may add memory; GO_ON says that the thread's own stack is dealt with. */
	HOOK_COPY,
	/*
	 * User space needs the code object at s->script.code. If DECLINED, it is woken to read the live process. The
	 * loop that asks counts in s->copy.turns, so this must use copy_code_bytes and never copy_memory.
	 */
	HOOK_COPY_CODE,
	/* An allocator's site with a role of the runtime's own has been hit. It completes s->hit; no walk has begun. */
	HOOK_WEIGH,
};

/* A bit for each runtime. An optional one that lacks it is asked nothing, and its GLOBAL functions are left out. */
volatile const __u32 loaded_runtimes;

INLINE int is_loaded(enum runtime runtime) { return loaded_runtimes >> runtime & 1; }

/* The first two are also what a loop's body returns, so ENDED is what finish() gives. */
enum answer { GO_ON, ENDED, DECLINED };

/*
 * Generated in runtime/hooks_gen.h. ask_runtimes stops at the first answer that is not DECLINED. tell_runtimes goes on,
 * and returns whether there was any.
 */
INLINE int ask_runtime(struct scratch *s, __u32 runtime, enum hook hook);
INLINE int ask_runtimes(struct scratch *s, enum hook hook);
INLINE int tell_runtimes(struct scratch *s, enum hook hook);
