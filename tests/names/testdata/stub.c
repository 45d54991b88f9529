// Spends its time in a PLT stub, by pointing the stub's slot at the stub itself.
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static void finish(int signal) { _exit(0); }

int main(void) {
	char *stub;
	int32_t distance;
	__asm__("lea getppid@PLT(%%rip), %0" : "=r"(stub));
	memcpy(&distance, stub + 2, sizeof distance); // jmp *distance(%rip)
	*(char *volatile *)(stub + 6 + distance) = stub;
	signal(SIGPROF, finish);
	setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 300000}, NULL);
	return getppid() + 1;
}
