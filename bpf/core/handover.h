/* Sending user space what it needs to walk a stack from the top: the registers, the mappings and the stack's bytes. */
#pragma once

#include "mappings.h"
#include "x86_64/return_probes.h"

#define RED_ZONE 128
#define MAX_STACK_COPY (2 << 20)
/* The copy where the stack's end is not known, as in a coroutine, and any copy once the ring is half full. */
#define SHORT_STACK_COPY (64 << 10)
/* The copy of the root end of a thread's own stack, when it runs on another. */
#define OWN_STACK_COPY (256 << 10)
/* A process with more areas than these has the ones in the middle left out. */
#define LOWEST_AREAS 1024
#define HIGHEST_AREAS 3072
#define MAPPINGS_PER_RECORD (PAGE_BYTES / sizeof(struct mapping))
/* The signal frame lies under the saved vector registers, which take up to 11 kB. */
#define MAX_SIGNAL_FRAME_WORDS 2048

/* Sends from s->copy.cursor to the end of its page, and returns whether the copy is over. */
GLOBAL int copy_page(struct scratch *s)
{
	if (!s || s->copy.cursor >= s->copy.bound)
		return 1;
	__u64 start = s->copy.cursor, end = page_end(start);
	__u64 size = (end < s->copy.bound ? end : s->copy.bound) - start;
	OPAQUE(size);
	if (size > PAGE_BYTES || (s->copy.turns++ > SHORT_STACK_COPY / PAGE_BYTES && ring_used() > ring_bytes / 2))
		return 1;
	s->copy.cursor = end;
	s->copy.record.address = start;
	/* A page that was never touched, as in a large frame, is left out. */
	return bpf_probe_read_user(s->copy.bytes, size, (void *)start) == 0 && !send_bytes(s, RECORD_MEMORY, size);
}
LOOP_BODY(copy_page)

/* Adds a range of the process's memory to the hand-over. */
GLOBAL int copy_memory(struct scratch *s, __u64 start, __u64 end)
{
	if (!s)
		return 0;
	s->copy.cursor = start;
	s->copy.bound = end;
	s->copy.turns = 0;
	LOOP(copy_page, MAX_STACK_COPY / PAGE_BYTES + 2, s);
	return 0;
}

/* Copies from sp to the end of its stack, and returns where the copy ends. */
GLOBAL __u64 copy_stack(struct scratch *s, __u64 sp)
{
	if (!s)
		return 0;
	/* Just after a large frame is made, sp is below the area, which has yet to grow. */
	if (!find_area(s, sp) && !(find_area(s, s->tree.span.last + 1) && AREA(s, vm_flags) & VM_GROWSDOWN))
		return sp;
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 end = AREA(s, vm_end), first_frame = task->mm->start_stack, thread_block = thread_pointer_of(task);
	if (sp - task->sas_ss_sp < task->sas_ss_size)
		end = task->sas_ss_sp + task->sas_ss_size;
	else if (sp <= first_frame && first_frame < end)
		end = first_frame + 16;
	else if (sp < thread_block && thread_block < end && thread_block - sp < 8 * MAX_STACK_COPY)
		end = thread_block;
	else if (end - sp > SHORT_STACK_COPY)
		end = sp + SHORT_STACK_COPY;
	copy_memory(s, sp - RED_ZONE, end);
	return s->copy.cursor > sp ? s->copy.cursor : sp;
}

/* Looks at s->copy.cursor for the ucontext of the signal that entered the alternate stack, which names that stack. */
GLOBAL int match_signal_context(struct scratch *s)
{
	if (!s)
		return 1;
	struct task_struct *task = bpf_get_current_task_btf();
	struct {
		__u64 link, stack, flags, size;
	} context;
	s->copy.cursor -= 16;
	if (bpf_probe_read_user(&context, sizeof(context), (void *)s->copy.cursor + 8))
		return 0;
	if (context.link || context.stack != task->sas_ss_sp || context.size != task->sas_ss_size)
		return 0;
	s->saved.signal_context = s->copy.cursor;
	s->copy.bound = context_register(s, RSP);
	return 1;
}
LOOP_BODY(match_signal_context)

/* Copies the stack at sp and, if that is the alternate stack for signals, the one that was interrupted. */
GLOBAL int copy_stacks(struct scratch *s, __u64 sp)
{
	if (!s)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 end = copy_stack(s, sp);
	if (sp - task->sas_ss_sp < task->sas_ss_size) {
		s->copy.cursor = (task->sas_ss_sp + task->sas_ss_size) & ~15ULL;
		s->copy.bound = 0;
		LOOP(match_signal_context, MAX_SIGNAL_FRAME_WORDS / 2, s);
		sp = s->copy.bound;
		end = copy_stack(s, sp);
	}
	/* The kernel's walk may have come to yet another stack, or further up this one than a copy reaches. */
	if (s->at.sp - sp > end - sp)
		copy_stack(s, s->at.sp);
	return 0;
}

/*
 * Code on a stack that a runtime has made may have its callers on the thread's own. Only a table could say where, so
 * this copies its root end, the last part first in case the ring is filling.
 */
GLOBAL int copy_own_stack(struct scratch *s)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 end = task->pid == task->tgid ? task->mm->start_stack + 16 : thread_pointer_of(task);
	if (!s || !find_area(s, end - 1))
		return 0;
	__u64 start = AREA(s, vm_start);
	if (s->top.sp - start < end - start)
		return 0;
	if (end - start > OWN_STACK_COPY)
		start = end - OWN_STACK_COPY;
	if (end - start > SHORT_STACK_COPY) {
		copy_memory(s, end - SHORT_STACK_COPY, end);
		end -= SHORT_STACK_COPY;
	}
	return copy_memory(s, start, end);
}

INLINE void send_mappings(struct scratch *s)
{
	if (s->copy.listed)
		send_bytes(s, RECORD_MAPPINGS, s->copy.listed * sizeof(struct mapping));
	s->copy.listed = 0;
}

GLOBAL int list_mapping(struct scratch *s)
{
	if (!s)
		return 0;
	((struct mapping *)s->copy.bytes)[s->copy.listed++ % MAPPINGS_PER_RECORD] = s->mapping;
	if (s->copy.listed == MAPPINGS_PER_RECORD)
		send_mappings(s);
	return 0;
}

/* Lists the area at s->copy.cursor and moves up, then from the top down to where that stopped. */
GLOBAL int list_area(struct scratch *s)
{
	if (!s)
		return 1;
	if (s->copy.turns++ == LOWEST_AREAS) {
		s->copy.bound = s->copy.cursor;
		s->copy.cursor = -1;
	}
	if (find_area(s, s->copy.cursor) && describe_code(s) == FOUND)
		list_mapping(s);
	if (s->copy.turns <= LOWEST_AREAS) {
		s->copy.cursor = s->tree.span.last + 1;
		return s->copy.cursor == 0;
	}
	s->copy.cursor = s->tree.span.first - 1;
	return s->tree.span.first <= s->copy.bound;
}
LOOP_BODY(list_area)

/* Sends the executable mappings. Where areas are left out, those that the slot has cached are added. */
INLINE void list_mappings(struct scratch *s)
{
	s->copy.cursor = s->copy.turns = s->copy.listed = 0;
	LOOP(list_area, LOWEST_AREAS + HIGHEST_AREAS, s);
	if (s->copy.turns == LOWEST_AREAS + HIGHEST_AREAS) {
#pragma nounroll
		for (__u32 i = 0; i < CACHED_MAPPINGS && i < s->mappings.added; i++) {
			s->mapping = s->mappings.recent[i];
			list_mapping(s);
		}
	}
	s->mapping.size = 0;
	send_mappings(s);
}

/* Returns whether the snapshot was sent. The last quarter of the ring is kept for stacks and counts. */
GLOBAL int send_snapshot(struct scratch *s)
{
	if (!s || ring_used() > ring_bytes / 4 * 3)
		return 0;
	struct registers_record *record = (void *)s->copy.bytes;
	record->header = (struct record_header){RECORD_REGISTERS, s->control.index};
	bpf_probe_read_kernel(&record->registers, sizeof(record->registers), (void *)s->top.registers);
	record->registers.ip = s->top.instruction;
	record->registers.sp = s->top.sp;
	record->live_thread = 0;
	record->fs_base = thread_pointer();
	record->reached.site = s->at.site;
	record->reached.sp = s->window.fault || s->at.unproven ? 0 : s->at.sp;
	record->reached.bp = s->at.bp;
	record->reached.exact = s->at.exact;
	if (!send(record, sizeof(*record), 0))
		return 0;
	send_pending_returns(s);
	list_mappings(s);
	copy_stacks(s, s->top.sp);
	/* JIT code has no file to read its next instruction from. */
	if (s->has_address)
		copy_memory(s, s->top.instruction, s->top.instruction + 4);
	return 1;
}
