// spin computes with its arguments in registers. With an argument, a signal's handler then interrupts it for good.
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

typedef float quad __attribute__((vector_size(16)));
volatile int going = 1;

static inline __attribute__((always_inline)) void announce(void) {
	long call = 1;
	__asm__ volatile("syscall" : "+a"(call) : "D"(1), "S"("ready\n"), "d"(6) : "rcx", "r11");
}

static void handler(int number) {
	announce();
	while (number)
		pause();
}

__attribute__((noinline)) static void turn(double rate, float share, quad lanes, long quiet) {
	if (!quiet)
		announce();
	while (going)
		__asm__ volatile("" : "+x"(rate), "+x"(share), "+x"(lanes));
}

// GCC sees that turn leaves most scratch registers alone, and keeps these in them across the call.
__attribute__((noinline)) static double keep(double kept, long quiet) {
	turn(going * 0.125, going * 2.5f, (quad){going, 2, 3, 4}, quiet);
	return kept * going;
}

int main(int argc, char **argv) {
	if (argc > 1) {
		signal(SIGVTALRM, handler);
		setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 20000}, 0);
	}
	return keep(going * 6.5, argc > 1);
}
