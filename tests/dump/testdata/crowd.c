// crowd starts as many threads as its first argument says. They wait in two places, one in three on the left.
// The main thread then echoes its input. A second argument adds something odd.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_barrier_t barrier;

static void rest(void) {
	pthread_barrier_wait(&barrier);
	for (;;)
		pause();
}

static void left(long number) { rest(); }

static void right(long number) {
	if (number % 3 == 1)
		rest();
	else
		rest();
}

static void *work(void *number) {
	pthread_setname_np(pthread_self(), "worker");
	(long)number % 3 ? right((long)number) : left((long)number);
	return NULL;
}

// The parent of a vfork sleeps uninterruptibly until the child has read a byte.
static void *sleeper(void *unused) {
	char byte;
	if (vfork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(write(1, "ready\n", 6) < 0 || read(0, &byte, 1) < 0);
	}
	write(1, "woken\n", 6);
	for (;;)
		pause();
}

static void *brief(void *unused) { return unused; }

static void *churn(void *unused) {
	for (pthread_t thread;; usleep(100))
		if (pthread_create(&thread, NULL, brief, NULL) == 0)
			pthread_join(thread, NULL);
}

// lost waits with a return address that leads nowhere.
static void *lost(void *unused) {
	((void **)__builtin_frame_address(0))[1] = (void *)0x10;
	for (;;)
		pause();
}

int main(int argc, char **argv) {
	long count = atol(argv[1]);
	const char *oddity = argc > 2 ? argv[2] : "";
	pthread_t thread;
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	pthread_barrier_init(&barrier, NULL, count + 1);
	for (long i = 0; i < count; i++)
		if (pthread_create(&thread, &small, work, (void *)i))
			return 1;
	pthread_barrier_wait(&barrier);
	if (!strcmp(oddity, "sleeper")) {
		pthread_create(&thread, NULL, sleeper, NULL);
		pthread_join(thread, NULL);
	}
	if (!strcmp(oddity, "churn") || !strcmp(oddity, "lost"))
		pthread_create(&thread, NULL, *oddity == 'c' ? churn : lost, NULL);
	if (!strcmp(oddity, "name"))
		prctl(PR_SET_NAME, "a\n#9 \033[2J");
	write(1, "ready\n", 6);
	if (!strcmp(oddity, "leaderless"))
		pthread_exit(NULL);
	char line[64];
	for (ssize_t size; (size = read(0, line, sizeof line)) > 0;)
		write(1, line, size);
	return 0;
}
