// again replaces itself for ever: from its main thread, or with an argument from another while more are asleep.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char **arguments;

void *replace(void *unused) {
	execv(arguments[0], arguments);
	abort();
}

void *rest(void *unused) {
	for (;;)
		pause();
}

int main(int argc, char **argv) {
	arguments = argv;
	if (!getenv("AGAIN")) {
		setenv("AGAIN", "1", 1);
		puts("ready");
		fflush(stdout);
	}
	if (argc == 1)
		replace(NULL);
	pthread_t thread;
	for (int i = 0; i < 3; i++)
		pthread_create(&thread, NULL, rest, NULL);
	pthread_create(&thread, NULL, replace, NULL);
	rest(NULL);
}
