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

static KEEP long spoil(long n, uint64_t *sp)
{
	/* rbp is Haskell's stack pointer, and r15 lies 192 bytes into its chunk. */
	uint64_t kept[256], *limit;
	__asm__ volatile("mov %%r15, %0" : "=r"(limit));
	uint64_t *chunk = limit - 24, *end = chunk + 3 + (uint32_t)chunk[1];
	long count = end - sp < 256 ? end - sp : 256;
	for (long i = 0; i < count; i++) {
		kept[i] = sp[i];
		sp[i] = i % 2 ? 0x4141414141414140 : (uint64_t)sp;
	}
	long result = c_burn(n);
	for (long i = 0; i < count; i++)
		sp[i] = kept[i];
	return result & 1;
}

/* Burns while the Haskell stack holds garbage. */
KEEP long c_spoil_and_burn(long n) { return spoil(n, *(uint64_t **)__builtin_frame_address(0)) + 1; }
