// mill GRIND SIFT spends that many milliseconds of CPU time in each of two functions.
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void turn(long milliseconds) {
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
		for (int i = 0; i < 1000000; i++) sink += i;
}

__attribute__((noinline)) static void grind(long milliseconds) { turn(milliseconds); }

__attribute__((noinline)) static void sift(long milliseconds) { turn(milliseconds); }

int main(int argc, char **argv) {
	grind(atol(argv[1]));
	sift(atol(argv[2]));
	return 0;
}
