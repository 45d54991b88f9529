/* Plants return probes in itself, as a tracing agent would from outside. */
#include <linux/perf_event.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cases.h"

extern char __executable_start;

static void probe(void *function)
{
	struct perf_event_attr event = {
		.size = sizeof(event), .config = 1, .uprobe_path = (long)"/proc/self/exe",
		.probe_offset = (char *)function - &__executable_start,
	};
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	if (!type || fscanf(type, "%u", &event.type) != 1 || syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0) {
		perror("return probe");
		exit(1);
	}
}

static jmp_buf back;

FRAME void serve(void) { spin(); }
FRAME void middle(void) { serve(); }
FRAME void outer(void) { middle(); }
FRAME void escapes(void) { longjmp(back, 1); }
FRAME void waits(void) { system_call(SYS_pause, 0, 0, 0); }

void brief(void), jumps_to_serve(void);
__asm__(".text; .p2align 4; .type brief, @function; brief: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
	"call leaf; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size brief, .-brief");
__asm__(".text; .type jumps_to_serve, @function; jumps_to_serve: .cfi_startproc; jmp serve; .cfi_endproc");

FRAME void nested(void)
{
	probe(outer), probe(middle), probe(serve);
	outer();
}

FRAME void tail_call(void)
{
	probe(jumps_to_serve), probe(serve);
	jumps_to_serve();
}

FRAME void leaves_a_call(void)
{
	if (!setjmp(back))
		escapes();
	spin();
}

FRAME void after_longjmp(void)
{
	probe(leaves_a_call), probe(escapes);
	leaves_a_call();
}

/* Spends its time in the kernel's handlers and in the trampoline. */
FRAME void often(void)
{
	probe(brief);
	repeat(brief);
}

FRAME void asleep(void)
{
	probe(waits);
	waits();
}

MAIN(ONCE(nested), ONCE(tail_call), ONCE(after_longjmp), ONCE(often), ONCE(asleep))
