/* Burns CPU time under known callers: in a thread, in a forked child, under a deep stack, and after an exec. */
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

static volatile long sink;

OWN_FRAME static void burn(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
		for (int i = 0; i < 1000000; i++)
			sink++;
}

OWN_FRAME static void *in_thread(void *unused)
{
	burn();
	sink++;
	return unused;
}

OWN_FRAME static void in_child(void)
{
	burn();
	_exit(0);
}

OWN_FRAME static void beyond_the_copy(void)
{
	volatile char room[100000];
	room[0] = 1;
	burn();
	sink += room[0];
}

int main(int argc, char **argv)
{
	pthread_t thread;
	if (argc > 1) {
		beyond_the_copy();
		return 7;
	}
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
	if (fork() == 0)
		in_child();
	wait(NULL);
	return execl(argv[0], argv[0], "again", NULL);
}
