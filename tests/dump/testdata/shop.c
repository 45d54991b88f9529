// shop passes values of every kind down a chain of calls, and waits at its end. With an argument it crashes there.
#include <complex.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#ifdef __clang__
#define CALLED __attribute__((noinline))
#else
#define CALLED __attribute__((noipa))
#endif

typedef unsigned long money;
enum colour { RED, GREEN = 5, BLUE = -2 };
enum mode { READ = 1, WRITE = 2, APPEND = 4 };
struct point { int x, y; };
struct order { long id; struct point at; const char *note; double weights[3]; char code[8]; };
struct bits { unsigned low : 3; int middle : 7; bool high : 1; };
union word { uint32_t whole; uint16_t halves[2]; };

volatile long sink;
int tally = 41;
int *volatile nowhere;
static int crashes;
static pthread_barrier_t barrier;

CALLED void rest(void) {
	if (crashes)
		*(nowhere + 4) = 1;
	if (write(1, "ready\n", 6) > 0)
		for (; sink >= 0;)
			pause();
}

CALLED int twice(int n) { return 2 * n; }

CALLED long sum(const char *format, int count, ...) {
	va_list list;
	va_start(list, count);
	rest();
	long first = va_arg(list, int);
	va_end(list);
	return first + count + *format;
}

// Nothing needs these after the call, so optimised code has them only as entry values.
CALLED void forgotten(int seven, long big, const char *label) {
	sink = seven + big + *label;
	sum("%d", 1, 3);
	sink = 0;
}

CALLED void jumper(int six) { forgotten(six + 1, 1L << 40, "gone"); }

static inline __attribute__((always_inline)) void wrapped(int outer, short inner) {
	jumper(6);
	sink = outer + inner;
}

CALLED int locals(int n) {
	extern int tally;
	static int calls = 10;
	static __thread int mine = 77;
	static const char *remembered;
	const int limit = 12;
	int squares[4] = {0, 1, 4, 9}, grid[2][2] = {{1, 2}, {3, 4}};
	char buffer[16] = "till";
	int sized[n];
	for (int i = 0; i < n; i++)
		sized[i] = 10 * i;
	remembered = strdup("on the heap");
	calls++, mine++;
	__asm__ volatile("" : : "r"(squares), "r"(grid), "r"(buffer), "r"(sized), "r"(&calls), "r"(&mine), "r"(&remembered) : "memory");
	{
		volatile int inner = n + 100;
		wrapped(n, -3);
		sink = inner;
	}
	return limit + tally + squares[n] + sized[1] + buffer[n] + grid[1][n & 1];
}

CALLED long aggregates(struct point p, struct order o, struct bits b, union word w, struct order *pointer) {
	return locals(3) + p.x + p.y + o.id + b.low + b.middle + b.high + w.whole + pointer->id;
}

CALLED long pointers(const char *heap, const char *null, const char *bad, const wchar_t *wide, int (*callback)(int), void *raw) {
	struct order o = {99, {3, -4}, "fragile", {0.25, 1e100, -2}, "AB"};
	long result = aggregates((struct point){1, -2}, o, (struct bits){5, -9, true}, (union word){0x20001}, &o);
	return result + *heap + !null + !bad + *wide + callback(1) + !raw;
}

CALLED double floats(float f, double d, long double l, double complex z) {
	return pointers(strdup("tab\there \"é\""), NULL, (char *)8, L"wide", twice, &tally) + f + d + l + creal(z) + cimag(z);
}

CALLED long integers(char c, unsigned char u, short s, bool yes, enum colour colour, enum mode mode, money m, int64_t least, __int128 huge) {
	return floats(1.1f, -2.5e-7, 3.25L, 1 + 2 * I) + c + u + s + yes + colour + mode + m + least + (long)(huge >> 64) + (long)huge;
}

CALLED int bill(int id, const char *who, double rate) {
	sink = integers('x', 200, -300, true, BLUE, READ | APPEND, 18446744073709551615UL, INT64_MIN, (__int128)1 << 100);
	return id + *who + rate;
}

CALLED void *clerk(void *number) {
	pthread_barrier_wait(&barrier);
	while (sink >= 0)
		pause();
	return number;
}

int main(int argc, char **argv) {
	crashes = argc > 1;
	pthread_barrier_init(&barrier, NULL, 3);
	for (long i = 1; i <= 2; i++) {
		pthread_t thread;
		pthread_create(&thread, NULL, clerk, (void *)i);
	}
	pthread_barrier_wait(&barrier);
	return bill(7, "bo", 0.5) + !argv;
}
