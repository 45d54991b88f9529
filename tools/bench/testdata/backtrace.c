/* Calls through a hundred functions, and then traps; or with an argument, prints backtrace's nanoseconds per frame. */
#include <execinfo.h>
#include <stdio.h>
#include <time.h>

#define WALKS 5000

static volatile int timed;

__attribute__((noinline)) static int leaf(void)
{
	void *frames[256];
	long count = 0;
	if (!timed)
		__builtin_trap();
	backtrace(frames, 256); /* the first call sorts the FDEs */
	clock_t start = clock();
	for (int i = 0; i < WALKS; i++)
		count += backtrace(frames, 256);
	return printf("%f\n", 1e9 * (clock() - start) / CLOCKS_PER_SEC / count);
}

#define LINK(name, next) __attribute__((noipa)) static int name(void) { int kept = timed; return next() * kept; }
#define FIVE(name, next) LINK(name##a, next) LINK(name##b, name##a) LINK(name##c, name##b) LINK(name##d, name##c) LINK(name, name##d)
#define TWENTY_FIVE(name, next) FIVE(name##v, next) FIVE(name##w, name##v) FIVE(name##x, name##w) FIVE(name##y, name##x) FIVE(name, name##y)

TWENTY_FIVE(f1, leaf)
TWENTY_FIVE(f2, f1)
TWENTY_FIVE(f3, f2)
TWENTY_FIVE(f4, f3)

int main(int argc, char **argv)
{
	timed = argc > 1;
	return f4() <= 0;
}
