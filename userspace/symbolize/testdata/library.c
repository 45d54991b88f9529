// A library with the symbols that tempt a symbolizer to guess.
#include <stdlib.h>
#include <string.h>

volatile long sink;
static long hidden(long n);

long exported(long n) { return hidden(n) + rand() + strlen((char *)sink); }

static __attribute__((noinline)) long hidden(long n) {
	sink = n * 3; // at: hidden
	return sink;
}

long __internal_name(long n) { return sink = n + 1; }
long nice_name(long) __attribute__((weak, alias("__internal_name")));

__asm__(".text\n"
	".globl sizeless\n"
	"sizeless: .cfi_startproc; nop; nop; ret; .cfi_endproc\n"
	".Lanonymous: .cfi_startproc; nop; nop; ret; .cfi_endproc\n"
	".globl bare\n"
	"bare: nop; nop; nop; ret\n"
	".globl sized\n.type sized, @function\n"
	"sized: nop\ninner: nop; ret\n.size sized, .-sized\n");
