/* Walking Ruby's control frames, which lie beside the native stack. chain.go does the same in Go. */
#pragma once

#include "../../core/x86_64/local.h"
#include "code.h"
#include "x86_64.h"

/* The view is the first half of s->copy.bytes. ruby_learn_sequence reads into the second. */
#define RUBY_VIEW_BYTES (PAGE_BYTES / 2)
#define RUBY_NESTED_BLOCKS 16

/* Words of a control frame, and of an environment, whose address is that of its last. */
enum { RUBY_PC, RUBY_CODE = 2, RUBY_ENVIRONMENT = 4, RUBY_FRAME_WORDS };
enum { RUBY_METHOD, RUBY_OUTER, RUBY_FLAGS };

/* In an environment's flags. */
enum { RUBY_IS_LOCAL = 2, RUBY_ENDS_RUN = 0x20, RUBY_IS_C = 0x80, RUBY_MAGIC = 0x7fff0001 };
enum { RUBY_IN_METHOD = 0x11110001, RUBY_IN_TOP = 0x44440001, RUBY_IN_FUNCTION = 0x55550001, RUBY_IN_DUMMY = 0x79990001 };

GLOBAL int ruby_load_build(struct scratch *s) { return s && LOAD_BUILD(s, ruby); }

/* Brings the values up to an address into the view, since callers' environments lie just below. */
GLOBAL int ruby_fill_view(struct scratch *s, __u64 end)
{
	if (!s)
		return 0;
	struct ruby_walk *p = &s->ruby;
	__u64 size = end - p->start;
	OPAQUE(size);
	if (size > RUBY_VIEW_BYTES)
		size = RUBY_VIEW_BYTES;
	p->view_start = end - size;
	p->view_size = bpf_probe_read_user(s->copy.bytes, size, (void *)p->view_start) ? 0 : size;
	return 0;
}

/* Returns a copy of an environment, or null. One that a closure has captured is in the heap. */
INLINE __u64 *ruby_environment(struct scratch *s, __u64 address, int may_move_view)
{
	struct ruby_walk *p = &s->ruby;
	__u64 first = address - 16;
	if (may_move_view && first - p->start < p->end - p->start && first - p->view_start >= p->view_size)
		ruby_fill_view(s, address + 8);
	__u64 at = first - p->view_start;
	if (at < RUBY_VIEW_BYTES && at + sizeof(p->environment) <= p->view_size) {
		OPAQUE(at);
		return (__u64 *)(s->copy.bytes + (at & (RUBY_VIEW_BYTES - 8)));
	}
	return may_be_address(address) && READ(p->environment, first) ? p->environment : 0;
}

/* Returns what the method around a block holds in place of its entry, or zero. */
GLOBAL __u64 ruby_enclosing_method(struct scratch *s, __u64 outer)
{
	if (!s)
		return 0;
#pragma nounroll
	for (int i = 0; i < RUBY_NESTED_BLOCKS; i++) {
		__u64 *environment = ruby_environment(s, outer & ~3, 0);
		if (!environment || !(environment[RUBY_FLAGS] & 1))
			return 0;
		if (environment[RUBY_FLAGS] & RUBY_IS_LOCAL)
			return (environment[RUBY_FLAGS] & RUBY_MAGIC) == RUBY_IN_METHOD ? environment[RUBY_METHOD] : 0;
		outer = environment[RUBY_OUTER];
	}
	return 0;
}

INLINE __u64 ruby_method_memo(struct scratch *s, __u64 entry) { return recall(mix(s->ruby.era, entry)) ?: ruby_learn_method(s, entry); }

/* A method that has set $~ or $_ holds its entry through the object that has those. */
GLOBAL int ruby_push_method(struct scratch *s, __u64 entry, __u64 tag)
{
	if (!s || !entry)
		return 0;
	__u64 memo = ruby_method_memo(s, entry);
	if (memo & RUBY_IS_SPECIALS) {
		entry = user_word(entry + 8);
		memo = ruby_method_memo(s, entry);
	}
	if (!(memo & RUBY_IS_CODE))
		return 0;
	push_link(s, RUNTIME_ruby, entry | tag, memo, 0);
	return 1;
}

/* The innermost frame may be half written, and is then passed over. */
INLINE int ruby_give_up(struct scratch *s) { return s->ruby.frame - s->ruby.build.frame_bytes != s->ruby.top && break_chain(s); }

INLINE int ruby_step(struct scratch *s)
{
	struct ruby_walk *p = &s->ruby;
	if (p->frame >= p->end)
		return 1;
	__u64 at = p->frame - s->window.start;
	if (!is_in_window(s, at, 8 * RUBY_FRAME_WORDS)) {
		if (!fill_window(s, p->frame, p->end))
			return break_chain(s);
		at = 0;
	}
	OPAQUE(at);
	__u64 *frame = (__u64 *)(s->window.bytes + (at & (WINDOW_BYTES - 8)));
	p->frame += p->build.frame_bytes;
	__u64 *environment = ruby_environment(s, frame[RUBY_ENVIRONMENT], 1);
	if (!environment || !(environment[RUBY_FLAGS] & 1))
		return ruby_give_up(s);
	__u64 flags = environment[RUBY_FLAGS], magic = flags & RUBY_MAGIC, method = environment[RUBY_METHOD];
	if (magic == RUBY_IN_FUNCTION)
		return !ruby_push_method(s, method, RUBY_FUNCTION) && ruby_give_up(s);
	/* No loop runs these. The last is pushed for an extension's initialiser. */
	if (flags & RUBY_IS_C || magic == RUBY_IN_DUMMY || (magic == RUBY_IN_TOP && !frame[RUBY_PC]))
		return 0;
	__u64 memo = recall(ruby_sequence_key(p, frame[RUBY_CODE], frame[RUBY_PC])) ?: ruby_learn_sequence(s, frame[RUBY_CODE], frame[RUBY_PC]);
	if (!memo)
		return ruby_give_up(s);
	push_link(s, RUNTIME_ruby, frame[RUBY_CODE], memo, memo >> RUBY_POSITION_SHIFT);
	if (magic != RUBY_IN_METHOD)
		method = flags & RUBY_IS_LOCAL ? 0 : ruby_enclosing_method(s, environment[RUBY_OUTER]);
	ruby_push_method(s, method, RUBY_OWNER);
	if (flags & RUBY_ENDS_RUN) {
		end_run(s, RUNTIME_ruby, 0);
		p->run_link = s->script.links;
	}
	return 0;
}
LOOP_BODY(ruby_step)

/*
 * What is on a stack cannot be freed before the collector has next finished marking. So a memo holds for as long as
 * the count of collections and the collector's phase, in the low bits of its flags, stay the same.
 */
INLINE __u64 ruby_era(struct scratch *s)
{
	struct ruby_build *b = &s->ruby.build;
	__u64 space = b->vm ? user_word(user_word(ruby_address(s, b->vm)) + b->objspace) : 0;
	__u64 time = space ? user_word(space + b->gc_count) << 2 | (user_word(space + b->gc_flags) & 3) : bpf_ktime_get_ns();
	return mix(mix(mix(GOLDEN, s->who.process), RUNTIME_ruby), time);
}

GLOBAL int ruby_walk_chain(struct scratch *s)
{
	if (!s || !ruby_load_build(s))
		return 0;
	struct ruby_walk *p = &s->ruby;
	if (!ruby_open(p, thread_local_word(&p->build.context, ruby_address(s, 0))))
		return 0;
	p->start = p->header[0];
	p->end = p->start + 8 * p->header[1];
	p->frame = p->top = p->header[2];
	/* The context of a thread that has ended may have been freed. */
	if (!may_be_address(p->start) || p->header[1] >> 32 || p->top < p->start || p->top > p->end || (p->end - p->top) % p->build.frame_bytes)
		return 0;
	p->era = ruby_era(s);
	p->path = p->path_print = p->view_size = s->window.size = 0;
	p->first_link = p->run_link = s->script.links;
	LOOP(ruby_step, MAX_CHAIN_STEPS, s);
	if (p->frame < p->end)
		break_chain(s);
	__u32 links = s->script.links;
	if (links == p->run_link)
		return 0;
	/* A thread or a fiber can begin with C functions. They have no loop of their own, and so join the last run. */
	if (!s->script.broken && p->run_link != p->first_link && links - p->run_link < ROOT_LINKS) {
		s->script.links = p->run_link - 1;
		store_link(s, code_word(RUNTIME_ruby, RUBY_HIDDEN), position_word(0, 0));
		s->script.links = links;
	}
	end_run(s, RUNTIME_ruby, 0);
	return 0;
}

GLOBAL int ruby_claim(struct scratch *s) { return s && ruby_load_build(s) ? ruby_leave_jit(s) : DECLINED; }

INLINE int ruby_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_CHAIN && is_present(s, RUNTIME_ruby))
		ruby_walk_chain(s);
	if (hook == HOOK_CLAIM && is_present(s, RUNTIME_ruby) && s->mapping.flags & FILE_NOT_ELF)
		return ruby_claim(s);
	return hook == HOOK_COPY_CODE && ruby_copy_code(s) ? GO_ON : DECLINED;
}
