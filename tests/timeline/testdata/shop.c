/* A server in which one request in a thousand stalls on a lock, because another thread holds it through slow work.
 * It prints each stalled request: its thread, and when it asked for the lock and got it, in nanoseconds since 1970. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define REQUESTS 3000
#define NAMED __attribute__((noinline, noclone))

static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;
static sem_t stale, taken;

static long long now(clockid_t clock)
{
	struct timespec t;
	clock_gettime(clock, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static inline __attribute__((always_inline)) void work(long long nanoseconds, int grain)
{
	for (long long end = now(CLOCK_THREAD_CPUTIME_ID) + nanoseconds; now(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int i = 0; i < grain; i++)
			;
}

NAMED static void sort_catalogue(void) { work(150000000, 200000); }

NAMED static void reload_prices(void)
{
	pthread_mutex_lock(&prices);
	sem_post(&taken);
	/* However busy the machine, the request is then waiting for all of the work. glibc marks a lock that has a waiter with 2. */
	while (__atomic_load_n(&prices.__data.__lock, __ATOMIC_RELAXED) != 2)
		;
	sort_catalogue();
	pthread_mutex_unlock(&prices);
}

NAMED static void *janitor(void *unused)
{
	pthread_setname_np(pthread_self(), "janitor");
	for (int i = 0; i < REQUESTS / 1000; i++) {
		sem_wait(&stale);
		reload_prices();
	}
	return unused;
}

NAMED static void look_up_price(void)
{
	pthread_mutex_lock(&prices);
	pthread_mutex_unlock(&prices);
}

NAMED static void render(void) { work(50000, 2000); }

NAMED static void handle_request(int number)
{
	int stalls = number % 1000 == 500;
	if (stalls) {
		sem_post(&stale);
		sem_wait(&taken);
	}
	long long asked = now(CLOCK_REALTIME);
	look_up_price();
	if (stalls)
		printf("%d %lld %lld\n", gettid(), asked, now(CLOCK_REALTIME));
	render();
}

NAMED static void *worker(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	for (int i = 0; i < REQUESTS; i++) {
		usleep(100);
		handle_request(i);
	}
	return unused;
}

int main(void)
{
	pthread_t threads[2];
	sem_init(&stale, 0, 0);
	sem_init(&taken, 0, 0);
	pthread_create(&threads[0], 0, janitor, 0);
	pthread_create(&threads[1], 0, worker, 0);
	pthread_join(threads[0], 0);
	pthread_join(threads[1], 0);
}
