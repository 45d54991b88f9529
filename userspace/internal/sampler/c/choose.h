/*
 * Which blocks are sampled. One of fewer bytes than the interval is chosen with the chance size / interval, and stands
 * for the interval. A larger one stands for itself. So totals are unbiased, even though the interval changes.
 */
#pragma once

#include "sampled.h"

#define EXPORTED __attribute__((visibility("default")))

/* A thread may take a sample every SAMPLE_NS, beyond a reserve. Each step past that doubles its interval. */
#define SAMPLE_NS 200000
#define RESERVE_NS 1000000000
#define STEP_NS 10000000
/* While its interval is raised, it looks at the clock again after so many calls. */
#define CALLS_PER_LOOK 256

/* withSettings in sampler.go writes these into the file, by their offsets. */
EXPORTED volatile const struct {
	uint64_t interval;
	int64_t most_doublings;
} stackweave_settings = {1, 20};

/* The places of the probes, which do nothing. The kernel emulates a nop, and so traps only once. */
#define PROBE(name, ...) \
	EXPORTED __attribute__((naked, noinline)) void name(__VA_ARGS__) { __asm__("nop; ret"); }
PROBE(stackweave_sampled, uintptr_t block_or_zero, uint64_t size, uint64_t bytes)
PROBE(stackweave_released, uintptr_t block)

/* A struct timespec. */
struct moment {
	int64_t seconds, nanoseconds;
};
/* The vDSO's clock_gettime, or null. */
static int (*read_clock)(int, struct moment *);

static __thread struct {
	uint64_t random;
	uint64_t interval; /* zero before the first block */
	int64_t due;
	uint32_t until_look;
	void *last; /* the latest block that was counted */
} thread __attribute__((tls_model("initial-exec")));

/* Charges the thread so many nanoseconds, and sets its interval by how far it is past its reserve. */
static void set_interval(int64_t spent)
{
	enum { MONOTONIC = 1 };
	struct moment moment = {0, 0};
	if (read_clock)
		read_clock(MONOTONIC, &moment);
	int64_t now = moment.seconds * 1000000000 + moment.nanoseconds;
	/* This also parts the choices of threads, and of the two sides of a fork. */
	thread.random += ((uint64_t)now ^ (uintptr_t)&thread) * 0x9e3779b97f4a7c15;
	thread.due = (thread.due > now ? thread.due : now) + spent;
	int64_t doublings = now ? (thread.due - now - RESERVE_NS) / STEP_NS : 0, most = stackweave_settings.most_doublings;
	doublings = doublings < 0 ? 0 : doublings < most ? doublings : most;
	thread.interval = stackweave_settings.interval << doublings;
	thread.until_look = doublings ? CALLS_PER_LOOK : 0;
}

static inline int is_chosen(uint64_t size)
{
	thread.random = thread.random * 6364136223846793005 + 1442695040888963407;
	return (uint64_t)((unsigned __int128)thread.random * thread.interval >> 64) < size;
}

static __attribute__((noinline)) void take_sample(uintptr_t block, uint64_t size)
{
	stackweave_sampled(add_sampled(block) ? block : 0, size, size > thread.interval ? size : thread.interval);
	set_interval(SAMPLE_NS);
}

static inline void count_block(void *block, uint64_t size)
{
	if (__builtin_expect(!thread.interval || (thread.until_look && !--thread.until_look), 0))
		set_interval(0);
	if (__builtin_expect(is_chosen(size), 0))
		take_sample((uintptr_t)block, size);
	thread.last = block;
}

/* Must come before the block is given back, after which another thread may be given its address. */
static inline void forget_block(void *block)
{
	if (__builtin_expect(may_be_sampled((uintptr_t)block), 0) && block && remove_sampled((uintptr_t)block))
		stackweave_released((uintptr_t)block);
}
