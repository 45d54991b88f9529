/* The entry points for counters, tracepoints, probes and crashes. */
#pragma once

#include "budget.h"
#include "sample.h"

#define SIGNAL_UNKILLABLE 0x40
/* QUIT, ILL, TRAP, ABRT, BUS, FPE, SEGV, XCPU, XFSZ and SYS: those whose default action is to dump core. */
#define CRASH_SIGNALS (1 << 3 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 7 | 1 << 8 | 1 << 11 | 1 << 24 | 1 << 25 | 1u << 31)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sigaction {
	void *sa_handler;
};

struct k_sigaction {
	struct sigaction sa;
};

struct signal_struct {
	unsigned int flags;
};

struct task_struct___signals {
	struct signal_struct *signal;
};

#pragma clang attribute pop

volatile const struct event_setting event_settings[MAX_EVENTS];
volatile const __u8 tracing, crash_event;

/* The event, and where its weight is: base + (index << scale) + offset, or the memory there. See trigger/argument_x86.go. */
union cookie {
	__u64 word;
	struct {
		__u32 event : 8;
		__u32 base : 5, index : 5; /* places in struct user_registers; a greater number stands for none */
		__u32 scale : 2;
		__u32 size : 4; /* zero if there is no weight */
		__u32 in_memory : 1, is_signed : 1;
		__s32 offset;
	};
};

INLINE __u64 register_at(__u64 registers, __u64 place)
{
	__u64 value = 0;
	if (place < sizeof(struct user_registers) / 8)
		bpf_probe_read_kernel(&value, sizeof(value), (void *)registers + 8 * place);
	return value;
}

/* A weight that is negative or cannot be read counts as zero. */
GLOBAL __u64 weight_of(__u64 word, __u64 registers)
{
	union cookie cookie = {word};
	__u64 value = register_at(registers, cookie.base) + (register_at(registers, cookie.index) << cookie.scale) + cookie.offset;
	__u64 size = cookie.size;
	OPAQUE(size);
	if (size > 8 || (cookie.in_memory && bpf_probe_read_user(&value, size, (void *)value)))
		return 0;
	value <<= 64 - 8 * size;
	return (__s64)value < 0 && (cookie.is_signed || size == 8) ? 0 : value >> (64 - 8 * size);
}

INLINE void note_moment(struct scratch *s, struct moment *moment, __u64 now)
{
	moment->time = now;
	moment->tid = tid_of(s, bpf_get_current_task_btf());
	moment->cpu = bpf_get_smp_processor_id();
	bpf_get_current_comm(moment->thread_name, NAME_BYTES);
}

/* Counts the stack that s has just taken, or sends it as an event of its own, as a crash always is. */
GLOBAL int report(struct scratch *s, __u32 event, __u64 value, __u64 now, __u64 signal)
{
	if (!s)
		return 0;
	if (!tracing && !signal) {
		count(s, event, value);
		return 0;
	}
	struct hit_record record = {{RECORD_HIT}, .signal = signal};
	note_moment(s, &record.moment, now);
	int announced = announce(s);
	record.tally = (struct tally){s->stack.id, s->who.owner, value, 1, event};
	if (!announced || !send(&record, sizeof(record), 0))
		__sync_fetch_and_add(&s->control.lost, 1);
	return 0;
}

/* Returns how many hits this one's stack is to stand for, or zero if it gets none. */
GLOBAL __u64 admit(struct scratch *s, struct meter *meter, __u32 event, __u64 now)
{
	if (!s || !meter || event >= MAX_EVENTS)
		return 0;
	__u64 hits = meter->passed[event] + 1;
	if (hits < event_settings[event].every || thin_out(s, meter, now)) {
		meter->passed[event] = hits;
		return 0;
	}
	meter->passed[event] = 0;
	return hits;
}

/* Takes and reports a stack, if the hit gets one. The weight is read from registers, or else from the user registers. */
INLINE void take_hit(void *context, int in_kernel, void *registers)
{
	struct meter *meter = meter_of_cpu();
	struct scratch *s = meter ? begin_sample() : 0;
	if (!s)
		return;
	union cookie cookie = {bpf_get_attach_cookie(context)};
	__u64 event = cookie.event % MAX_EVENTS, now = bpf_ktime_get_boot_ns(), hits = admit(s, meter, event, now);
	if (hits) {
		__u64 value = event_settings[event].worth;
		if (cookie.size) {
			__u64 address = registers ? (__u64)registers : bpf_task_pt_regs(bpf_get_current_task_btf());
			bpf_probe_read_kernel(&address, sizeof(address), &address); /* makes it a number to the verifier */
			value = weight_of(cookie.word, address);
		}
		take_stack(s, context, in_kernel);
		report(s, event, hits * value, now, 0);
		charge(meter, now);
	}
	release(s);
}

REPLACEABLE(on_counter);
SEC("perf_event")
int on_counter(struct user_registers *interrupted)
{
	PASS_ON(on_counter, interrupted);
	take_hit(interrupted, !(*(__u64 *)&interrupted->cs & 3), 0);
	return 0;
}

REPLACEABLE(on_tracepoint);
/* A tracepoint's or probe's program that returned zero would hide the hit from everyone else who uses it. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
	PASS_ON(on_tracepoint, context);
	take_hit(context, 1, 0);
	return 1;
}

REPLACEABLE(on_kprobe);
SEC("kprobe")
int on_kprobe(void *context)
{
	PASS_ON(on_kprobe, context);
	take_hit(context, 1, context);
	return 1;
}

REPLACEABLE(on_uprobe);
SEC("uprobe")
int on_uprobe(void *context)
{
	PASS_ON(on_uprobe, context);
	take_hit(context, 0, 0);
	return 1;
}

/* The process whose crash was reported last. */
__u64 last_crashed;

REPLACEABLE(on_signal);
/* Runs in the thread that takes a signal, while it still has its memory. */
SEC("tp_btf/signal_deliver")
int on_signal(__u64 *arguments)
{
	PASS_ON(on_signal, arguments);
	__u32 signal = arguments[0];
	struct k_sigaction *action = (void *)arguments[2];
	struct task_struct___signals *task = (void *)bpf_get_current_task_btf();
	if (signal > 31 || !(CRASH_SIGNALS >> signal & 1) || BPF_CORE_READ(action, sa.sa_handler) ||
	    task->signal->flags & SIGNAL_UNKILLABLE)
		return 0;
	struct scratch *s = begin_sample();
	if (!s)
		return 0;
	/* Several threads can fault before the first has ended the others. */
	if (__sync_lock_test_and_set(&last_crashed, s->who.process) != s->who.process) {
		take_stack(s, arguments, 0);
		report(s, crash_event, 1, bpf_ktime_get_boot_ns(), signal);
	}
	release(s);
	return 0;
}
