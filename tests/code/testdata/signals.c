/* Signal handlers. Each case interrupts one known instruction. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

#define AUTODISARM (1U << 31)

static void handle(int number, void (*handler)(int), int flags)
{
	sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void use_stack(void *stack, int flags)
{
	if (sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 1 << 17, .ss_flags = flags}, NULL))
		_exit(1);
}

FRAME void interrupted(int number)
{
	enum { SYS_GETPID = 39, SYS_KILL = 62 };
	system_call(SYS_KILL, system_call(SYS_GETPID, 0, 0, 0), number, 0);
}

FRAME _Noreturn void spin_and_exit(void)
{
	spin();
	_exit(0);
}

FRAME void spinning_handler(int number) { spin(); }
FRAME void outer_handler(int number) { interrupted(SIGUSR1); }
FRAME void last_handler(int number) { spin_and_exit(); }
FRAME void brief_handler(int number) { leaf(); }

FRAME void plain(void)
{
	handle(SIGUSR1, spinning_handler, 0);
	interrupted(SIGUSR1);
}

INLINE void nest(int outer_flags, int inner_flags)
{
	handle(SIGUSR2, outer_handler, outer_flags);
	handle(SIGUSR1, spinning_handler, inner_flags);
	interrupted(SIGUSR2);
}

FRAME void nested(void) { nest(0, 0); }

FRAME void on_heap(void)
{
	use_stack(malloc(1 << 17), 0);
	nest(SA_ONSTACK, SA_ONSTACK);
}

/* The handler's stack lies above the frames that it interrupts. */
FRAME void on_higher_stack(void)
{
	char stack[1 << 17];
	use_stack(stack, 0);
	nest(0, SA_ONSTACK);
}

/* While the handler runs, the kernel does not know of its stack. */
FRAME void disarmed(void)
{
	use_stack(malloc(1 << 17), AUTODISARM);
	nest(SA_ONSTACK, 0);
}

/* The byte before the fault is another function's. */
FRAME void faults_at_entry(void) { __asm__ volatile("ud2"); }

FRAME void first_instruction(void)
{
	handle(SIGILL, last_handler, 0);
	faults_at_entry();
}

FRAME void calls_null(void)
{
	void (*volatile nothing)(void) = NULL;
	handle(SIGSEGV, last_handler, 0);
	nothing();
}

FRAME void storm(void)
{
	handle(SIGUSR1, brief_handler, 0);
	while (has_time())
		for (int i = 0; i < 100; i++)
			interrupted(SIGUSR1);
}

MAIN(ONCE(plain), ONCE(nested), ONCE(on_heap), ONCE(on_higher_stack), ONCE(disarmed), ONCE(first_instruction),
     ONCE(calls_null), ONCE(storm))
