/* Calls the functions of assembly.S. */
#include "cases.h"

void in_rbx(void), in_scratch_registers(void), in_memory(void), by_expression(void), two_epilogues(void);
void in_rax(void), bare(void), bare_with_rbp(void), on_own_stack(void), decoys(void);

MAIN(REPEATED(in_rbx), REPEATED(in_scratch_registers), REPEATED(in_memory), REPEATED(by_expression), REPEATED(two_epilogues),
     REPEATED(in_rax), REPEATED(bare), REPEATED(bare_with_rbp), REPEATED(on_own_stack), REPEATED(decoys))
