/* Does a known number of things, each from a known chain of calls: known WHAT [COUNT]. */
#define _GNU_SOURCE
#define _SDT_HAS_SEMAPHORES 1
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

volatile long sink, watched __attribute__((section(".watched")));
long stock = 7, asks_kernel;
unsigned short shop_sale_semaphore __attribute__((section(".probes")));

static long now(clockid_t clock)
{
	struct timespec t;
	clock_gettime(clock, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

FRAME void probed(long weight) { sink += asks_kernel ? getppid() : weight; }
FRAME void left(void) { probed(1); }
FRAME void right(void) { probed(100); }

FRAME void calls(long count)
{
	for (long i = 0; i < count; i++)
		i % 4 ? left() : right();
}

FRAME void descend(int depth, long count)
{
	depth ? descend(depth - 1, count) : calls(count);
}

FRAME void deep(long count) { descend(1000, count); }

/* The budget is a share of the time, so this must have its CPU on a busy machine too. */
FRAME void abyss(long count)
{
	sched_setscheduler(0, SCHED_RR, &(struct sched_param){1});
	asks_kernel = 1;
	descend(4000, count);
}

FRAME void touch(volatile char *page) { *page = 1; }

FRAME void faults(long count)
{
	char *pages = mmap(0, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(pages, count * 4096, MADV_NOHUGEPAGE);
	for (long i = 0; i < count; i++)
		touch(pages + i * 4096);
}

FRAME void writes(long count)
{
	int null = open("/dev/null", O_WRONLY);
	for (long i = 0; i < count; i++)
		sink += write(null, "twelve bytes", 12);
}

FRAME void small(void) { free((void *)(sink = (long)malloc(100))); }
FRAME void large(void) { free((void *)(sink = (long)malloc(5000))); }

FRAME void allocates(long count)
{
	while (count--)
		small(), large();
}

FRAME void stores(long count)
{
	while (count--)
		watched = count, sink += watched;
}

FRAME void sells(long count)
{
	while (count--)
		if (*(volatile unsigned short *)&shop_sale_semaphore) {
			STAP_PROBE3(shop, sale, (int)count, 3, stock);
			STAP_PROBE3(shop, sale, (short)2, 4, stock);
		}
}

FRAME long nap(long milliseconds)
{
	long start = now(CLOCK_MONOTONIC);
	nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, 0);
	return now(CLOCK_MONOTONIC) - start;
}

FRAME long blink(void) { return nap(1); }

FRAME void burn(long milliseconds)
{
	for (long end = now(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000; now(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int i = 0; i < 100000; i++)
			sink++;
}

/* Prints the time that its naps took, and the time that it took itself. */
FRAME void sleeps(long count)
{
	long start = now(CLOCK_MONOTONIC), slept = 0;
	while (count--)
		slept += nap(50), burn(25);
	printf("%ld %ld\n", slept, now(CLOCK_MONOTONIC) - start);
}

FRAME void blinks(long count)
{
	while (count--)
		blink();
	nap(600);
}

FRAME void *caller(void *count)
{
	prctl(PR_SET_NAME, "caller");
	calls((long)count);
	return 0;
}

/* Five times count calls, by processes and threads that take turns on one CPU and outlive each other. */
FRAME void family(long count)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	if (fork() == 0) {
		if (fork() == 0) {
			char text[32];
			sprintf(text, "%ld", count);
			execl("/proc/self/exe", "known", "calls", text, (char *)0);
		}
		wait(0);
		calls(count);
		pthread_t thread;
		pthread_create(&thread, 0, caller, (void *)count);
		pthread_join(thread, 0);
		calls(count);
		_exit(0);
	}
	wait(0);
	calls(count);
}

FRAME void *waiter(void *unused)
{
	prctl(PR_SET_NAME, "waiter");
	pause();
	return 0;
}

/* Says that it is ready, and waits for a byte. Then it says whether probed holds a breakpoint, and starts a family. */
FRAME void awaits(long count)
{
	pthread_t thread;
	pthread_create(&thread, 0, waiter, 0);
	char byte;
	nap(20);
	sink += write(1, "ready\n", 6);
	sink += read(0, &byte, 1);
	printf("%s\n", *(volatile unsigned char *)probed == 0xcc ? "probed" : "untouched");
	fflush(stdout);
	family(count);
}

/* Two processes wake each other as fast as they can. */
FRAME void rallies(long count)
{
	int there[2], back[2];
	char ball = 0;
	sink += pipe(there) + pipe(back);
	int child = fork() == 0;
	while (count--)
		sink += write(child ? back[1] : there[1], &ball, 1) + read(child ? there[0] : back[0], &ball, 1);
	if (!child)
		wait(0);
}

FRAME void *reader(void *count)
{
	static char bytes[65536];
	int zero = open("/dev/zero", O_RDONLY);
	for (long i = 0; i < (long)count; i++)
		sink += read(zero, bytes, sizeof(bytes));
	return 0;
}

FRAME void *mapper(void *count)
{
	for (long i = 0; i < (long)count / 4; i++)
		munmap(mmap(0, 65536, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 65536);
	return 0;
}

/* Two threads, each with system calls of its own. */
FRAME void differs(long count)
{
	pthread_t thread;
	pthread_create(&thread, 0, reader, (void *)count);
	mapper((void *)count);
	pthread_join(thread, 0);
}

FRAME void trip(void) { *(volatile int *)8 = 1; }
FRAME void give_up(void) { abort(); }
FRAME void recover(int signal) { _exit(0); }

/* Of four children, two crash, one handles its fault, and one is told to end. */
FRAME void crashes(long unused)
{
	prctl(PR_SET_DUMPABLE, 0);
	for (int child = 0; child < 4; child++) {
		if (fork() == 0) {
			if (child == 2)
				signal(SIGSEGV, recover);
			child == 1 ? give_up() : child == 3 ? (void)raise(SIGTERM) : trip();
		}
		wait(0);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long);
	} all[] = {
		{"calls", calls},   {"deep", deep},     {"faults", faults}, {"writes", writes},   {"allocates", allocates},
		{"stores", stores}, {"sells", sells},   {"sleeps", sleeps}, {"blinks", blinks},   {"burn", burn},
		{"family", family}, {"awaits", awaits}, {"rallies", rallies}, {"crashes", crashes},
		{"differs", differs}, {"abyss", abyss},
	};
	for (size_t i = 0; argc > 1 && i < sizeof(all) / sizeof(*all); i++)
		if (!strcmp(argv[1], all[i].name))
			return all[i].run(argc > 2 ? atol(argv[2]) : 0), 0;
	return 2;
}
