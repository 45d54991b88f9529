/* The C side of Chains.hs. */
#include <stdint.h>

#define KEEP __attribute__((noinline, noclone))

/* Clears the registers that Haskell lives in, so that the walk has to recover them. */
KEEP long c_burn(long n)
{
	long x = 1;
	while (n--) {
		__asm__ volatile("xor %%ebp, %%ebp; xor %%ebx, %%ebx; xor %%r13d, %%r13d; xor %%r15d, %%r15d"
				 ::: "rbp", "rbx", "r13", "r15");
		x = x * 31 ^ n;
	}
	return x;
}

KEEP long c_outer(long n) { return c_burn(n) + 1; }

KEEP long c_calls_back(long (*callback)(long), long n) { return callback(n) + 1; }

enum damage { FRAMES, CHUNK_HEADER, CHUNK_CYCLE, THREAD, REGISTER_TABLE };

extern char stg_stack_underflow_frame_info[];

/* Seeded, and mostly words that can be followed. */
static uint64_t garbage(uint64_t *near)
{
	static uint64_t state = 1;
	state = state * 6364136223846793005 + 1442695040888963407;
	uint64_t choices[] = {0, state, state >> 56, (uint64_t)near, (uint64_t)near + (state >> 54 & ~7), 0x4141414141414140};
	return choices[(state >> 33) % 6];
}

static KEEP long spoil(long n, enum damage damage, uint64_t *sp, uint64_t *chunk, uint64_t **table)
{
	uint64_t kept[256], *end = chunk + 3 + (uint32_t)chunk[1], saved_sp = chunk[2];
	uint64_t *starts[] = {sp, chunk, sp, table[109], (uint64_t *)table + 108}, *start = starts[damage];
	long counts[] = {end - sp, 3, end - sp, 12, 2}, count = counts[damage] < 256 ? counts[damage] : 256;
	for (long i = 0; i < count; i++) {
		kept[i] = start[i];
		start[i] = garbage(start);
	}
	if (damage == CHUNK_CYCLE) {
		end[-2] = (uint64_t)stg_stack_underflow_frame_info;
		end[-1] = (uint64_t)chunk;
		chunk[2] = (uint64_t)(end - 2);
	}
	long result = c_burn(n);
	for (long i = 0; i < count; i++)
		start[i] = kept[i];
	chunk[2] = saved_sp;
	return result & 1;
}

/* Burns while the runtime's structures hold garbage. */
KEEP long c_spoil_and_burn(long damage, long n)
{
	/* The saved rbp is Haskell's stack pointer, r15 lies 192 bytes into its chunk, and r13 is the register table. */
	uint64_t *limit, **table;
	__asm__ volatile("mov %%r15, %0; mov %%r13, %1" : "=a"(limit), "=c"(table));
	return spoil(n, damage, *(uint64_t **)__builtin_frame_address(0), limit - 24, table) + 1;
}
