/* The set of sampled blocks, so that only their frees reach the kernel. It takes no lock, so fork and signals are safe. */
#pragma once

#include <stdint.h>

#define BUCKET_BITS 15

/* A bit for each slot of a bucket. Most frees read one byte of this and nothing else. */
static uint8_t taken[1 << BUCKET_BITS];
static uintptr_t slots[1 << BUCKET_BITS][8] __attribute__((aligned(64)));

static inline uint32_t bucket_of(uintptr_t block) { return block * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS); }

static inline int may_be_sampled(uintptr_t block) { return __atomic_load_n(&taken[bucket_of(block)], __ATOMIC_RELAXED); }

/* Only the block's owner adds or removes it. */
static int remove_sampled(uintptr_t block)
{
	uint32_t bucket = bucket_of(block);
	for (int i = 0; i < 8; i++) {
		if (__atomic_load_n(&slots[bucket][i], __ATOMIC_RELAXED) == block) {
			__atomic_store_n(&slots[bucket][i], 0, __ATOMIC_RELAXED);
			__atomic_fetch_and(&taken[bucket], ~(1 << i), __ATOMIC_RELEASE);
			return 1;
		}
	}
	return 0;
}

/* Returns zero if there is no room. */
static int add_sampled(uintptr_t block)
{
	uint32_t bucket = bucket_of(block);
	remove_sampled(block); /* It may have been freed by a function that the sampler does not see. */
	for (int i = 0; i < 8; i++) {
		if (!(__atomic_fetch_or(&taken[bucket], 1 << i, __ATOMIC_ACQUIRE) & 1 << i)) {
			__atomic_store_n(&slots[bucket][i], block, __ATOMIC_RELAXED);
			return 1;
		}
	}
	return 0;
}
