/* Sleeps whose wakers are known. Each mode prints what it has measured for itself, in nanoseconds. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define KNOWN __attribute__((noipa))
#define MS 1000000L

static long now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000 * MS + t.tv_nsec;
}

KNOWN void nap(long length) { nanosleep(&(struct timespec){length / (1000 * MS), length % (1000 * MS)}, 0); }

static void stay_on_one_cpu(void)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(sched_getcpu(), &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t held, served;
static long asked, released;

static void hold(long length)
{
	pthread_mutex_lock(&lock);
	sem_post(&held);
	nap(length);
	released = now();
	pthread_mutex_unlock(&lock);
}

KNOWN long compact(long length) { return hold(length), sem_wait(&served), released - asked; }
KNOWN long audit(long length) { return hold(length), sem_wait(&served), released - asked; }

KNOWN void *serve(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	for (;;) {
		sem_wait(&held);
		asked = now();
		pthread_mutex_lock(&lock);
		pthread_mutex_unlock(&lock);
		sem_post(&served);
	}
}

/* Prints how long the worker has waited for each of two holders. */
KNOWN void locks(long rounds, long length)
{
	pthread_t thread;
	pthread_create(&thread, 0, serve, 0);
	long waited[2] = {};
	for (int i = 0; i < rounds; i++) {
		long first = compact(3 * length), second = audit(length);
		waited[0] += first > 0 ? first : 0;
		waited[1] += second > 0 ? second : 0;
	}
	printf("%ld %ld\n", waited[0], waited[1]);
}

KNOWN void *bystander(void *in_kernel)
{
	static char bytes[1 << 16];
	for (int zero = open("/dev/zero", O_RDONLY);;)
		if (in_kernel)
			read(zero, bytes, sizeof(bytes));
}

/* Every timer interrupts a bystander. Prints the time asked for, and the time that it took. */
KNOWN void timers(long rounds)
{
	pthread_t thread;
	stay_on_one_cpu();
	pthread_create(&thread, 0, bystander, 0);
	pthread_create(&thread, 0, bystander, &thread);
	/* Such a thread does not preempt another when it wakes. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
	long start = now();
	for (int i = 0; i < rounds; i++)
		nap(2 * MS);
	printf("%ld %ld\n", rounds * 2 * MS, now() - start);
}

KNOWN int ask(int to, int from)
{
	char byte = 0;
	return write(to, &byte, 1) == 1 && read(from, &byte, 1) == 1;
}

KNOWN int reply(int to) { return write(to, "", 1) == 1; }

KNOWN void answers(int from, int to)
{
	for (char byte; read(from, &byte, 1) == 1;)
		nap(10 * MS), reply(to);
}

KNOWN void asks(int to, int from, long rounds)
{
	for (int i = 0; i < rounds; i++)
		if (!ask(to, from))
			exit(1);
}

KNOWN void over_loopback(long rounds)
{
	struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (void *)&address, size) || listen(listener, 1) || getsockname(listener, (void *)&address, &size))
		exit(1);
	if (!fork()) {
		pthread_setname_np(pthread_self(), "backend");
		int peer = accept(listener, 0, 0);
		answers(peer, peer);
		_exit(0);
	}
	int peer = socket(AF_INET, SOCK_STREAM, 0);
	connect(peer, (void *)&address, size);
	asks(peer, peer, rounds);
}

int main(int count, char **words)
{
	long rounds = count > 2 ? atol(words[2]) : 0;
	if (!strcmp(words[1], "locks"))
		locks(rounds, atol(words[3]) * MS);
	else if (!strcmp(words[1], "timers"))
		timers(rounds);
	else if (!strcmp(words[1], "loopback"))
		over_loopback(rounds);
	else if (!strcmp(words[1], "asks"))
		asks(1, 0, rounds);
	else
		pthread_setname_np(pthread_self(), "backend"), answers(0, 1);
	return 0;
}
