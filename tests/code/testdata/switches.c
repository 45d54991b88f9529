/* Runtimes that run their code on stacks from the heap. */
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

#define BEGIN(name) ".text; .p2align 4; .globl " #name "; .type " #name ", @function\n" #name ":\n"
#define END(name) ".size " #name ", .-" #name "\n"

void linked(void *top, void (*function)(void)), linked_twice(void *top, void (*function)(void));
void plants(void *top, void (*function)(void)), plants_with_cfi(void *top, void (*function)(void));
void returns_to(void *top, void (*function)(void), void *address);
extern char unreferenced_exit[], goes_on[], dies[];

#define PLANT "lea -64(%rdi), %rsp; lea 1f(%rip), %rbp; push %rbp; jmp *%rsi; 1: xor %edi, %edi; call _exit@PLT; hlt\n"

__asm__(
	/* These two are marked as signal frames only to make debuggers accept the change of stack. */
	BEGIN(linked)
	".cfi_startproc; .cfi_signal_frame; mov %rsp, -16(%rdi); lea -16(%rdi), %rsp\n"
	".cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 8\n" /* *rsp + 8 */
	"call *%rsi; mov (%rsp), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc\n"
	END(linked)
	BEGIN(linked_twice)
	".cfi_startproc; .cfi_signal_frame; lea -8(%rdi), %rax; mov %rsp, (%rax); mov %rax, -16(%rdi); lea -16(%rdi), %rsp\n"
	".cfi_escape 0x0f, 8, 0x77, 0, 0x06, 0x23, 0, 0x06, 0x23, 8\n" /* **rsp + 8 */
	"call *%rsi; mov 8(%rsp), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc\n"
	END(linked_twice)
	BEGIN(plants) PLANT END(plants)
	BEGIN(plants_with_cfi) ".cfi_startproc\n" PLANT ".cfi_endproc\n" END(plants_with_cfi)
	BEGIN(returns_to) "lea -64(%rdi), %rsp; mov %rsp, %rbp; push %rdx; jmp *%rsi\n" END(returns_to)
	/* Each of these lacks one mark of a planted return address. */
	".fill 1024, 1, 0xcc; unreferenced_exit: xor %edi, %edi; call _exit@PLT; hlt; .fill 1024, 1, 0xcc\n"
	"lea goes_on(%rip), %rax; lea dies(%rip), %rax; ret; goes_on: xor %eax, %eax; ret\n"
	".p2align 4; dies: push %rax; call abort@PLT; hlt; .fill 1024, 1, 0xcc\n");

enum { STACK_BYTES = 1 << 16 };

INLINE void *new_stack(void) { return (char *)calloc(1, STACK_BYTES) + STACK_BYTES; }

FRAME void task(void)
{
	spin();
	_exit(0);
}

FRAME void inner(void) { linked_twice(new_stack(), task); }
FRAME void by_link(void) { linked(new_stack(), task); }
FRAME void by_two_links(void) { linked(new_stack(), inner); }
FRAME void fiber(void) { plants(new_stack(), task); }
FRAME void fiber_with_cfi(void) { plants_with_cfi(new_stack(), task); }
FRAME void to_unreferenced_exit(void) { returns_to(new_stack(), task, unreferenced_exit); }
FRAME void to_code_that_goes_on(void) { returns_to(new_stack(), task, goes_on); }
FRAME void to_function(void) { returns_to(new_stack(), task, dies); }

MAIN(ONCE(by_link), ONCE(by_two_links), ONCE(fiber), ONCE(fiber_with_cfi), ONCE(to_unreferenced_exit), ONCE(to_code_that_goes_on),
     ONCE(to_function))
