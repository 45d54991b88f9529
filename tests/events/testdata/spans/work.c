/* Works under spans that are known. With LOADED, it opens the library late, and so does not name it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KNOWN __attribute__((noipa))

#ifdef LOADED
static void (*attach)(void *);
#else
void attach(void *);
#endif

struct record {
	uint8_t trace[16], span[8], valid, flags;
	uint16_t attribute_bytes;
};

static long used(void)
{
	struct timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

KNOWN void burn(long microseconds)
{
	for (long end = used() + microseconds; used() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

KNOWN void pay(void) { burn(15000); }
KNOWN void browse(void) { burn(5000); }
KNOWN void detached(void) { burn(5000); }
KNOWN void half_written(void) { burn(5000); }
KNOWN void outside_a_trace(void) { burn(5000); }
KNOWN void before_any(void) { burn(20000); }
KNOWN void quick(void) { burn(500); }
KNOWN void slow(void) { burn(50000); }

/* The bytes of the ids count up from the first. */
static void under(int first, int valid, void (*work)(void))
{
	struct record r = {.valid = valid, .flags = 1};
	for (int i = 0; i < 24 && first; i++)
		((uint8_t *)&r)[i] = first + i;
	attach(&r);
	work();
	attach(0);
}

static void *serve(void *rounds)
{
	before_any();
	for (long i = 0; i < (long)rounds; i++) {
		under(0x10, 1, pay);
		under(0xa0, 1, browse);
		detached();
		under(0x40, 2 * (i % 2), half_written);
		under(0, 1, outside_a_trace);
	}
	return 0;
}

/* Each request has its own span, and the slow one comes last. */
static void requests(long count)
{
	for (long i = 1; i <= count; i++) {
		struct record r = {.valid = 1};
		memcpy(r.trace, &i, sizeof(i));
		memcpy(r.span, &i, sizeof(i));
		attach(&r);
		i < count ? quick() : slow();
		attach(0);
	}
}

int main(int count, char **words)
{
#ifdef LOADED
	burn(50000);
	attach = dlsym(dlopen(LOADED, RTLD_LAZY), "attach");
#endif
	if (count > 2)
		return requests(atol(words[2])), 0;
	pthread_t thread;
	pthread_create(&thread, 0, serve, (void *)atol(words[1]));
	pthread_join(thread, 0);
	return 0;
}
