/* Works in two threads and in a child that starts later, under known callers, until its parent has gone. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, noipa))

static volatile long sink;

OWN_FRAME static void burn(void)
{
	for (int i = 0; i < 20000000; i++)
		sink++;
}

OWN_FRAME static void *serve(void *unused)
{
	while (sink != -1)
		burn();
	return unused;
}

OWN_FRAME static void errand(void)
{
	burn();
	_exit(0);
}

int main(void)
{
	pthread_t thread;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	pthread_create(&thread, NULL, serve, NULL);
	for (;; wait(NULL))
		if (fork() == 0)
			errand();
}
