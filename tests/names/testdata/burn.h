#include <time.h>

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

static volatile long sink;

// Burns 0.3 s of CPU time, however busy the machine is.
#define BURN(work)                                   \
	while (clock() < CLOCKS_PER_SEC * 3 / 10)    \
		for (int i = 0; i < 1000000; i++) { \
			work;                        \
		}
