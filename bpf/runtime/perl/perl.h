/* Walking Perl's stacks of contexts, which lie beside the native stack. chain.go does the same in Go. */
#pragma once

#include "../../core/instances.h"
#include "../../core/x86_64/local.h"
#include "code.h"

/* A PERL_SI. Sorting, magic and signal handlers each run on a level of their own. */
struct perl_level {
	__u64 values, contexts, previous, next;
	__s32 top, most, top_call, type;
};

/* A PERL_CONTEXT of a sub, a format or an eval. They are linked by index. */
struct perl_context {
	__u8 type, unused[15];
	__u64 caller_statement, more_unused[3], return_to;
	__s32 previous_call;
	__u64 pad, sub, rest[3];
};

enum perl_level_type { PERL_MAIN_LEVEL = 1, PERL_SORT_LEVEL = 3 };
enum perl_context_type { PERL_SORT = 0, PERL_BLOCK = 2, PERL_SUB = 9, PERL_FORMAT, PERL_EVAL, PERL_TYPE_MASK = 15 };
enum { PERL_IS_MULTICALL = 0x10, PERL_IS_EVAL_BLOCK = 0x40 };
enum { PERL_STATEMENT_LINE = 36, PERL_STATEMENT_FILE = 48 };

INLINE __u64 perl_line_address(struct scratch *s) { return s->perl.statement + PERL_STATEMENT_LINE; }

GLOBAL int perl_push_block(struct scratch *s, __u64 kind)
{
	if (!s)
		return 0;
	__u64 path = user_word(s->perl.statement + PERL_STATEMENT_FILE);
	/* Without threads a statement names a glob, whose name is the path after "_<". */
	if (!s->perl.build.has_threads)
		path = PERL_WORD(user_word(path), perl_glob, name) + sizeof(struct perl_key) + 2;
	if (!may_be_address(path))
		return 0;
	push_link(s, RUNTIME_perl, kind << PERL_BLOCK_SHIFT | path, perl_print_path(s, path), user_word(perl_line_address(s)));
	s->perl.is_run_open = 1;
	return 0;
}

INLINE void perl_end_run(struct scratch *s)
{
	if (s->perl.is_run_open)
		end_run(s, RUNTIME_perl, 0);
	s->perl.is_run_open = 0;
}

/* Ends a level with the block at its bottom, if one is running, and goes on to the next. */
GLOBAL int perl_next_level(struct scratch *s)
{
	if (!s)
		return 1;
	struct perl_walk *p = &s->perl;
	struct perl_context *bottom = p->has_block ? record_below(s, p->contexts, sizeof(*bottom)) : 0;
	int is_sort = p->level_type == PERL_SORT_LEVEL;
	if (bottom && (bottom->type & PERL_TYPE_MASK) == (is_sort ? PERL_SORT : PERL_BLOCK)) {
		perl_push_block(s, is_sort ? PERL_SORT_BLOCK : PERL_TOP_LEVEL);
		p->statement = bottom->caller_statement;
	}
	perl_end_run(s);
	p->contexts = 0;
	if (!p->next_level)
		return 1;
	struct perl_level level;
	if (!is_new_in_chain(p->next_level, &p->landmark, &p->steps) || !READ(level, p->next_level))
		return break_chain(s);
	p->contexts = level.contexts;
	p->next_level = level.previous;
	p->index = level.top_call;
	p->level_type = level.type;
	p->has_block = level.top >= 0 && (level.type == PERL_MAIN_LEVEL || level.type == PERL_SORT_LEVEL);
	return 0;
}

INLINE int perl_step(struct scratch *s)
{
	struct perl_walk *p = &s->perl;
	if (p->index < 0)
		return perl_next_level(s);
	struct perl_context *context = record_below(s, p->contexts + p->index * sizeof(*context), sizeof(*context));
	if (!context || context->previous_call >= p->index)
		return break_chain(s);
	__u8 type = context->type & PERL_TYPE_MASK;
	/* A sub that compares for sort stands in place of the block. */
	if (p->index == 1 && type == PERL_SUB && context->type & PERL_IS_MULTICALL && p->level_type == PERL_SORT_LEVEL)
		p->has_block = 0;
	p->index = context->previous_call;
	if (type == PERL_SUB || type == PERL_FORMAT) {
		__u64 *head = view_of(s, PERL_HEADS, context->sub, sizeof(*head));
		struct perl_sub *sub = head ? view_of(s, PERL_BODIES, *head, sizeof(*sub)) : 0;
		if (!sub)
			return break_chain(s);
		/* Until its first statement, a sub is still at its caller's. */
		int has_begun = p->is_run_open || p->statement != context->caller_statement;
		__u32 print = perl_print(sub);
		push_link(s, RUNTIME_perl, *head, print, has_begun ? line_at(s, perl_line_address(s), print) : 0);
		p->is_run_open = 1;
	} else if (type != PERL_EVAL) {
		return break_chain(s);
	} else if (context->type & PERL_IS_EVAL_BLOCK) {
		return 0;
	} else {
		perl_push_block(s, PERL_TOP_LEVEL);
	}
	p->statement = context->caller_statement;
	/* Nothing follows a call that ends a sort's block, as nothing follows one from C. */
	if (!context->return_to && !(p->index < 0 && p->has_block && p->level_type == PERL_SORT_LEVEL))
		perl_end_run(s);
	return 0;
}
LOOP_BODY(perl_step)

GLOBAL int perl_walk_chain(struct scratch *s)
{
	if (!s || !LOAD_BUILD(s, perl))
		return 0;
	struct perl_walk *p = &s->perl;
	__u64 base = s->space.instances[RUNTIME_perl].bias;
	if (p->build.has_threads && !(base = thread_local_word(&p->build.interpreter, base)))
		return 0;
	p->statement = user_word(base + p->build.statement);
	p->next_level = user_word(base + p->build.level);
	p->index = -1;
	p->landmark = p->steps = p->has_block = p->is_run_open = 0;
	LOOP(perl_step, MAX_CHAIN_STEPS, s);
	if (p->contexts)
		break_chain(s);
	perl_end_run(s);
	return 0;
}

INLINE int perl_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_CHAIN && is_present(s, RUNTIME_perl))
		perl_walk_chain(s);
	return hook == HOOK_COPY_CODE ? perl_copy_code(s) : DECLINED;
}
