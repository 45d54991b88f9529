/* What the programs share. It needs no C library. */
#pragma once

#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif
#define INLINE static inline __attribute__((always_inline))

#ifndef NANOSECONDS
#define NANOSECONDS 100000000
#endif

INLINE long system_call(long number, long a, long b, long c)
{
	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
	return number;
}

/* True until the process has used its CPU time, counted from the first call. */
INLINE int has_time(void)
{
	enum { SYS_CLOCK_GETTIME = 228, PROCESS_CLOCK = 2 };
	static long first;
	long time[2];

	system_call(SYS_CLOCK_GETTIME, PROCESS_CLOCK, (long)time, 0);
	long now = time[0] * 1000000000 + time[1];
	if (!first)
		first = now;
	return now - first < NANOSECONDS;
}

INLINE void count_to(long limit)
{
	for (long i = 0; i < limit; i++)
		__asm__ volatile("");
}

/* Is the leaf of nearly all samples. */
FRAME void spin(void)
{
	while (has_time())
		count_to(1000000);
}

/* Is so short that samples fall on every instruction of its callers. */
FRAME void leaf(void)
{
	count_to(8);
}

FRAME void repeat(void (*function)(void))
{
	while (has_time())
		for (int i = 0; i < 500; i++)
			function();
}
