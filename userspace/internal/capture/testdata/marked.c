// marked keeps three threads asleep, each with its own id in r12 and xmm3, and the address of a text in r13.
// With an argument it faults at address 0x40 once they are.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int asleep;

static void *rest(void *text) {
	long id = syscall(SYS_gettid);
	__asm__ volatile("mov %0, %%r12; movq %0, %%xmm3; mov %1, %%r13; lock incl (%2); 1: mov %3, %%eax; syscall; jmp 1b"
	                 :
	                 : "r"(id), "r"(text), "r"(&asleep), "i"(SYS_pause)
	                 : "rax", "rcx", "r11", "r12", "r13", "xmm3", "memory");
	return NULL;
}

int main(int argc, char **argv) {
	char *text = strdup("kept on the heap");
	for (int i = 0; i < 3; i++) {
		pthread_t thread;
		pthread_create(&thread, NULL, rest, text);
	}
	while (__atomic_load_n(&asleep, __ATOMIC_SEQ_CST) < 3)
		usleep(1000);
	if (argc > 1)
		*(volatile int *)0x40 = 1;
	puts("ready");
	fflush(stdout);
	for (int c; (c = getchar()) != EOF; fflush(stdout))
		putchar(c);
}
