// work MILLISECONDS burns that much CPU time in main;outer;inner. With no argument, it crashes in main;outer;fall.
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static volatile unsigned long sink;
static int *volatile nowhere;

__attribute__((noinline)) static void inner(void) {
	for (int i = 0; i < 1000000; i++)
		sink += i;
}

__attribute__((noinline)) static void fall(void) { *nowhere = 1; }

__attribute__((noinline)) static void outer(long milliseconds) {
	if (milliseconds == 0)
		fall();
	while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
		inner();
	sink++;
}

int main(int argc, char **argv) {
	setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}); // unlike 0, this also stops a core that is piped
	outer(argc > 1 ? atol(argv[1]) : 0);
	return 0;
}
