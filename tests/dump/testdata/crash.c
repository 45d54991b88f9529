// crash ends in the way that its argument names.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf recovery;

void *fault(void *address) {
	*(volatile int *)address = 1;
	return NULL;
}

int recurse(int depth) { return recurse(depth + 1) + 1; }

void *overflow(void *unused) { return recurse(0) ? unused : NULL; }

int expression(int depth);
int factor(int depth) { return expression(depth + 1) + 1; }
int term(int depth) { return factor(depth) + 1; }
int expression(int depth) { return term(depth) + 1; }

int divide(int a, int b) { return a / b; }

void recover(int number) { siglongjmp(recovery, number); }

void give_up(int number) {
	signal(number, SIG_DFL);
	raise(number);
}

void in_thread(void *(*work)(void *), void *argument) {
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	pthread_create(&thread, &attributes, work, argument);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
	const char *how = argv[1];
	if (!strcmp(how, "fault"))
		fault((void *)0x1234);
	if (!strcmp(how, "thread"))
		in_thread(fault, (void *)0x1234);
	if (!strcmp(how, "overflow"))
		overflow(NULL);
	if (!strcmp(how, "cycle"))
		expression(0);
	if (!strcmp(how, "thread-overflow"))
		in_thread(overflow, NULL);
	if (!strcmp(how, "divide"))
		divide(argc, 0);
	if (!strcmp(how, "abort"))
		abort();
	if (!strcmp(how, "null-call"))
		((void (*)(void))NULL)();
	if (!strcmp(how, "reraise")) {
		signal(SIGSEGV, give_up);
		fault(NULL);
	}
	if (!strcmp(how, "handled")) {
		signal(SIGSEGV, recover);
		if (!sigsetjmp(recovery, 1))
			fault(NULL);
	}
	if (!strcmp(how, "child")) {
		int status;
		if (fork() == 0)
			fault((void *)0x1234);
		wait(&status);
		return WTERMSIG(status);
	}
	return 3;
}
