/* cases CASE [ARGUMENT...] does one awkward thing with its threads, mappings or files. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define WORK 400

static char **arguments;

KEEP static void descend(int depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		burn(WORK);
	AFTER_CALL;
}

KEEP static void *worker(void *name)
{
	if (name)
		prctl(PR_SET_NAME, name);
	burn(WORK);
	return NULL;
}

KEEP static void *exec_arguments(void *unused)
{
	execv(arguments[0], arguments);
	abort();
}

KEEP static void *asks_for_parent(void *unused)
{
	for (double end = thread_milliseconds() + WORK; thread_milliseconds() < end;)
		for (int i = 0; i < 1000; i++)
			getppid();
	return NULL;
}

KEEP static void *reads_zeros(void *unused)
{
	static char zeros[1 << 16];
	int file = open("/dev/zero", O_RDONLY);
	for (double end = thread_milliseconds() + WORK; thread_milliseconds() < end;)
		for (int i = 0; i < 100; i++)
			if (read(file, zeros, sizeof(zeros)) < 0)
				abort();
	return NULL;
}

static void in_two_threads(void *(*first)(void *), void *a, void *(*second)(void *), void *b)
{
	pthread_t threads[2];
	pthread_create(&threads[0], NULL, first, a);
	pthread_create(&threads[1], NULL, second, b);
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
}

KEEP static void call(void *library, const char *name, double milliseconds)
{
	((void (*)(double))dlsym(library, name))(milliseconds);
	AFTER_CALL;
}

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		abort();
	return library;
}

/* Fails unless the two libraries did take turns at one address. */
KEEP static int take_turns(void)
{
	void *places[2];
	for (int turn = 0; turn < 16; turn++) {
		const char *name = turn % 2 ? "in_second" : "in_first";
		void *library = load(arguments[turn % 2]);
		places[turn % 2] = dlsym(library, name);
		call(library, name, 50);
		dlclose(library);
	}
	return labs((char *)places[0] - (char *)places[1]) > 256;
}

static void map_pages(int count)
{
	for (int i = 0; i < count; i++)
		if (mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
			abort();
}

int main(int argc, char **argv)
{
	const char *name = argv[1];
	pthread_t thread;
	arguments = argv + 2;
	if (!strcmp(name, "deep")) {
		descend(atoi(arguments[0]));
	} else if (!strcmp(name, "leader-exits")) {
		pthread_create(&thread, NULL, worker, NULL);
		pthread_exit(NULL);
	} else if (!strcmp(name, "thread-execs")) {
		pthread_create(&thread, NULL, exec_arguments, NULL);
		pause();
	} else if (!strcmp(name, "forks")) {
		if (!fork())
			worker(NULL);
		wait(NULL);
	} else if (!strcmp(name, "named-threads")) {
		in_two_threads(worker, "left;one", worker, "right\033[2J");
	} else if (!strcmp(name, "system-calls")) {
		in_two_threads(asks_for_parent, NULL, reads_zeros, NULL);
	} else if (!strcmp(name, "take-turns")) {
		return take_turns();
	} else if (!strcmp(name, "many-mappings")) {
		map_pages(30000);
		void *library = load(arguments[0]);
		map_pages(30000);
		call(library, "in_first", 3 * WORK);
	} else if (!strcmp(name, "loads-then-runs")) {
		void *library = load(arguments[0]);
		if (system(arguments[1]))
			abort();
		call(library, "in_first", WORK);
	} else if (!strcmp(name, "memfd")) {
		int copy = memfd_create("copy", 0);
		sendfile(copy, open(arguments[0], O_RDONLY), NULL, 1 << 30);
		return fexecve(copy, arguments, environ);
	} else {
		return 2;
	}
	return 0;
}
