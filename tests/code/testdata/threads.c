/* Stacks that do not begin in _start. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "cases.h"

/* What lies above a stack's first frame must not be taken for its caller. */
static struct {
	_Alignas(16) char bytes[1 << 16];
	void *above[64];
} stack;

FRAME void *return_address(void) { return __builtin_return_address(0); }

FRAME void *stack_top(void)
{
	for (int i = 0; i < 64; i++)
		stack.above[i] = return_address();
	return stack.above;
}

FRAME void *in_thread(void *unused)
{
	spin();
	return NULL;
}

FRAME int in_child(void *unused)
{
	spin();
	return 0;
}

FRAME void threaded(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
}

FRAME void cloned(void)
{
	clone(in_child, stack_top(), CLONE_VM | SIGCHLD, NULL);
	wait(NULL);
}

/* As hand-written thread libraries do it: with no CFI, and nothing to mark the first frame. */
void raw_clone(int flags, void *stack);
__asm__(".text; .globl raw_clone; .type raw_clone, @function; raw_clone:"
	"mov $56, %eax; syscall; cmp $0, %rax; je 1f; ret;"
	"1: call in_child; xor %edi, %edi; mov $60, %eax; syscall;"
	".size raw_clone, . - raw_clone");

FRAME void cloned_by_hand(void)
{
	raw_clone(CLONE_VM | SIGCHLD, stack_top());
	wait(NULL);
}

FRAME void coroutine(void)
{
#ifdef __GLIBC__
	ucontext_t outside, inside;
	getcontext(&inside);
	inside.uc_stack = (stack_t){.ss_sp = stack.bytes, .ss_size = (char *)stack_top() - stack.bytes};
	inside.uc_link = &outside;
	makecontext(&inside, spin, 0);
	swapcontext(&outside, &inside);
#endif
}

MAIN(ONCE(threaded), ONCE(cloned), ONCE(cloned_by_hand), ONCE(coroutine))
