/* A short run through the odd kinds of frame, for a test that walks the stack at every instruction. */
#define _GNU_SOURCE
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

static volatile int sink;
static char alternate[1 << 16];

OWN_FRAME static void touch(volatile char *bytes) { bytes[0] = sink; }

OWN_FRAME static void realigned(int size)
{
	_Alignas(64) char aligned[64];
	char variable[size];
	touch(aligned);
	touch(variable);
}

OWN_FRAME static void megabyte(void)
{
	char large[1 << 20];
	touch(large);
}

static void inner_handler(int signal) { realigned(signal); }

static void outer_handler(int signal)
{
	raise(SIGUSR2);
	sink += signal;
}

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

OWN_FRAME static void forks(int size)
{
	touch(alloca(size));
	if (vfork() == 0)
		_exit(0);
	sink++;
}

OWN_FRAME __attribute__((noreturn)) static void leave(void)
{
	__asm__ volatile("int3");
	_exit(0);
}

OWN_FRAME static void ends_in_call(void)
{
	char bytes[200];
	touch(bytes);
	leave();
}

int main(void)
{
	int numbers[] = {3, 1, 2, 5, 4};
	struct timespec now;

	sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler, .sa_flags = SA_ONSTACK}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler}, NULL);
	__asm__ volatile("int3");
	realigned(sink + 100);
	megabyte();
	qsort(numbers, 5, sizeof *numbers, compare);
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	raise(SIGUSR1);
	forks(sink + 100);
	if (sink >= 0)
		ends_in_call();
}
