/* The types that the triggers share with user space. */
#pragma once

#include "types.h"

#define MAX_EVENTS 16
#define NO_EVENT 0xff

struct event_setting {
	__u64 every; /* hits for each stack */
	__u64 worth; /* the value of a hit that has no weight */
};

/* One CPU's account of its budget. */
struct meter {
	__u64 due;                /* the time at which the stacks taken so far are paid for */
	__u64 passed[MAX_EVENTS]; /* the hits since each event's last stack */
};

/* When and in which thread a stack was taken. Times are on the boot clock, which also runs during suspend. */
struct moment {
	__u64 time;
	__u32 tid;
	__u32 cpu;
	__u8 thread_name[NAME_BYTES];
};

struct hit_record {
	struct record_header header;
	struct moment moment;
	struct tally tally;
	__u64 signal; /* what a crash died of, or zero */
};

enum sleep_flag {
	SLEEP_ASLEEP = 1,
	SLEEP_PREEMPTED = 2,
	SLEEP_BORROWED = 4, /* the stack is that of the thread's sleep before */
};

enum waker_kind {
	WAKER_UNSEEN,
	/* These three have an owner. The names of their kernel frames may yet show an interrupt. */
	WAKER_TASK,
	WAKER_SENDER, /* an interrupt in a call that sends packets, which is how they reach a socket on this machine */
	WAKER_TRAP,   /* an interrupt or an exception of user code; it has only kernel frames */
	WAKER_INTERRUPT,
	/* These two are outside our PID namespace, and have no stack. */
	WAKER_OUTSIDE,
	WAKER_KERNEL_THREAD,
	/* In a split only: time on the run queue, after a wake-up or a preemption. */
	WAKER_QUEUED,
	WAKER_PREEMPTED,
};

/* A thread's last wake-up, which may be that of an earlier sleep. */
struct waker {
	struct moment moment;
	__u64 owner, stack;
	__u32 kind, unused;
};

/* A sleeper's stack together with a waker. Its id takes a stack's place in a tally. */
struct split_record {
	struct record_header header;
	__u64 id, stack;
	__u64 waker_owner, waker_stack;
	__u32 waker_kind, unused;
};

/* A thread's last time off a CPU. */
struct sleep {
	struct moment start;
	__u64 owner, stack;
	__u32 epoch;
	__u32 flags;
	struct waker waker;
};

/* The end of a sleep that user space must count. A trace is told of its start too, with a time of zero. */
struct wake_record {
	struct record_header header;
	struct sleep sleep;
	__u64 task, time;
};
