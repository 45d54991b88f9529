/* Assembly without CFI that has vector instructions between any of its places and its return. */
#include "cases.h"

void kernel(long rounds);

__asm__(".text; .p2align 4; .type kernel, @function; kernel:\n"
	"sub $48, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp); vzeroupper\n"
	"mov %rsp, %rbx; sub $8192, %rsp; and $-4096, %rsp; xor %ebp, %ebp\n"
	"1: vaddpd %ymm1, %ymm0, %ymm0; vmovapd %ymm0, 64(%rsp); dec %rdi; jnz 1b\n"
	"mov %rbx, %rsp; mov (%rsp), %rbx; mov 8(%rsp), %rbp; vzeroupper; add $48, %rsp; ret\n"
	".size kernel, .-kernel");

FRAME void multiplies(void)
{
	while (has_time())
		kernel(1000000);
}

MAIN(ONCE(multiplies))
