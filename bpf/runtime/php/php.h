/* Walking PHP's chain of frames, which lies beside the native stack. chain.go does the same in Go. */
#pragma once

#include "../../core/instances.h"
#include "../../core/x86_64/local.h"
#include "code.h"

/* For x86_64.h: how far above rsp the base of the loop's frame can be. */
#define PHP_LOOP_FRAME_BYTES 256
#include "x86_64.h"

/* The start of a zend_execute_data. */
struct php_frame {
	__u64 instruction, unused[2], function, this;
	__u32 flags, arguments;
	__u64 previous;
};

/* ZEND_CALL_TOP marks a frame that C has called. */
enum { PHP_CALLED_FROM_C = 1 << 17, PHP_THIS_IS_OBJECT = 8 };
enum { PHP_INSTRUCTION_BYTES = 32, PHP_INSTRUCTION_LINE = 24, PHP_GENERATOR_FRAME = 56, PHP_GENERATOR_PARENT = 152 };

GLOBAL int php_load_build(struct scratch *s) { return s && LOAD_BUILD(s, php); }

/* The same as lineOf. */
INLINE __u32 php_line(struct scratch *s, void *function, __u64 instruction, __u32 print)
{
	struct php_walk *p = &s->php;
	__u64 first = FIELD(__u64, function, p->build.function_instructions);
	__u64 bytes = (__u64)FIELD(__u32, function, p->build.function_length) * PHP_INSTRUCTION_BYTES;
	if (p->pinned - first < bytes && (p->pinned - first) % PHP_INSTRUCTION_BYTES == 0)
		instruction = p->pinned;
	return instruction - first < bytes ? line_at(s, instruction + PHP_INSTRUCTION_LINE, print) : 0;
}

INLINE void php_end_run(struct scratch *s)
{
	if (s->php.is_run_open)
		end_run(s, RUNTIME_php, 0);
	s->php.is_run_open = s->php.is_run_over = 0;
}

/*
 * Under "yield from" the generator that runs is followed by a stand-in, which names the one that was resumed. That leads
 * inwards, so each turn looks for the one that delegates to the frame last taken. Returns its frame, or zero.
 */
GLOBAL __u64 php_find_delegator(struct scratch *s, __u64 resumed)
{
	if (!s)
		return 0;
	struct php_walk *p = &s->php;
	__u64 generator = p->generator ?: resumed, delegate = user_word(generator + PHP_GENERATOR_PARENT);
	int is_found = !delegate || user_word(delegate + PHP_GENERATOR_FRAME) == p->taken;
	p->generator = is_found ? 0 : delegate;
	if (is_found && (generator == resumed || !delegate))
		p->frame = user_word(p->frame + __builtin_offsetof(struct php_frame, previous));
	return is_found && delegate ? user_word(generator + PHP_GENERATOR_FRAME) : 0;
}

INLINE int php_step(struct scratch *s)
{
	struct php_walk *p = &s->php;
	__u64 address = p->frame;
	if (!address)
		return 1;
	struct php_frame *frame = record_below(s, address, sizeof(*frame));
	if (!frame)
		return break_chain(s);
	if (!frame->function && (__u8)frame->flags == PHP_THIS_IS_OBJECT) {
		if (!(address = php_find_delegator(s, frame->this)))
			return 0;
		if (!(frame = record_below(s, address, sizeof(*frame))))
			return break_chain(s);
	} else {
		p->frame = frame->previous;
		if (p->is_run_over)
			php_end_run(s);
	}
	if (!is_new_in_chain(address, &p->landmark, &p->steps))
		return break_chain(s);
	if (!frame->function)
		return 0;
	struct php_function *function = view_of(s, PHP_FUNCTIONS, frame->function, php_function_bytes(&p->build));
	if (!function || function->type - 1U >= PHP_EVAL)
		return break_chain(s);
	__u32 line = 0, print = php_print(s, function);
	if (function->type != PHP_INTERNAL) {
		line = php_line(s, function, frame->instruction, print);
		p->is_run_over |= !!(frame->flags & PHP_CALLED_FROM_C);
	} else if (!function->name) {
		/* The first frame of a fiber, which has a native stack of its own. */
		p->frame = 0;
		return 1;
	}
	push_link(s, RUNTIME_php, frame->function, print, line);
	p->taken = address;
	p->pinned = 0;
	p->is_run_open = 1;
	return 0;
}
LOOP_BODY(php_step)

INLINE __u64 php_current_frame(struct php_build *b, __u64 bias)
{
	if (!b->globals_offset)
		return user_word(bias + b->current_frame);
	__u64 cache = thread_local_word(&b->cache, bias);
	return cache ? user_word(cache + user_word(bias + b->globals_offset) + b->current_frame) : 0;
}

GLOBAL int php_walk_chain(struct scratch *s)
{
	if (!s || !php_load_build(s))
		return 0;
	struct php_walk *p = &s->php;
	p->generator = p->landmark = p->steps = p->file_name = p->file_print = p->class = p->class_print = 0;
	p->is_run_open = p->is_run_over = 0;
	p->pinned = php_pinned_instruction();
	p->frame = php_current_frame(&p->build, s->space.instances[RUNTIME_php].bias);
	LOOP(php_step, MAX_CHAIN_STEPS, s);
	if (p->frame)
		break_chain(s);
	php_end_run(s);
	return 0;
}

GLOBAL int php_claim(struct scratch *s) { return s && php_load_build(s) ? php_enter_loop(s) : DECLINED; }

INLINE int php_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_CHAIN && is_present(s, RUNTIME_php))
		php_walk_chain(s);
	if (hook == HOOK_CLAIM && is_present(s, RUNTIME_php) && s->mapping.flags & FILE_NOT_ELF)
		return php_claim(s);
	return hook == HOOK_COPY_CODE ? php_copy_code(s) : DECLINED;
}
