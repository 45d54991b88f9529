/* Hand-written code, with unusual CFI, wrong CFI and none. */

.macro function name
	.globl \name
	.type \name, @function
\name:
.endm

.macro end name
	.size \name, . - \name
.endm

/* Keeps the CFA in a callee-saved register across a call. */
.macro framed_by register, callee
function in_\register
	.cfi_startproc
	push %\register
	.cfi_def_cfa_offset 16
	.cfi_offset %\register, -16
	mov %rsp, %\register
	.cfi_def_cfa_register %\register
	sub $72, %rsp
	and $-64, %rsp
	call \callee
	mov %\register, %rsp
	.cfi_def_cfa_register %rsp
	pop %\register
	.cfi_def_cfa_offset 8
	.cfi_restore %\register
	ret
	.cfi_endproc
end in_\register
.endm

	.text
framed_by rbx, in_r12
framed_by r12, in_r13
framed_by r13, in_r14
framed_by r14, in_r15
framed_by r15, clobbers

/* The registers of the frames above are found only where this has saved them. */
function clobbers
	.cfi_startproc
	.irp register, r15, r14, r13, r12, rbx
	push %\register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %\register, 0
	mov $1, %\register
	.endr
	call leaf
	.irp register, rbx, r12, r13, r14, r15
	pop %\register
	.cfi_adjust_cfa_offset -8
	.cfi_restore %\register
	.endr
	ret
	.cfi_endproc
end clobbers

function in_scratch_registers
	.cfi_startproc
	.irp register, rax, rdx, rcx, rsi, rdi, r8, r9, r10, r11
	mov %rsp, %\register
	.cfi_def_cfa_register %\register
	sub $64, %rsp
	and $-64, %rsp
	pause
	mov %\register, %rsp
	.cfi_def_cfa_register %rsp
	.endr
	ret
	.cfi_endproc
end in_scratch_registers

/* It knows that its helper leaves rax alone. */
function in_rax
	.cfi_startproc
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub $64, %rsp
	and $-64, %rsp
	call helper
	mov %rax, %rsp
	.cfi_def_cfa_register %rsp
	ret
	.cfi_endproc
end in_rax

function helper
	.cfi_startproc
	pause
	ret
	.cfi_endproc
end helper

.macro saves_rsp name, callee, expression:vararg
function \name
	.cfi_startproc
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub $64, %rsp
	and $-64, %rsp
	mov %rax, 16(%rsp)
	.cfi_escape \expression
	call \callee
	mov 16(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
end \name
.endm

/* *(rsp + 16) + 8, and then the same as *(rsp + 2 * 8) - -8. */
saves_rsp in_memory, leaf, 0x0f, 5, 0x77, 16, 0x06, 0x23, 8
saves_rsp by_expression, leaf, 0x0f, 10, 0x77, 0, 0x32, 0x38, 0x1e, 0x22, 0x06, 0x09, 0xf8, 0x1c

/* No state is remembered, so the second epilogue's CFA is below rsp. */
function two_epilogues
	.cfi_startproc
	sub $136, %rsp
	.cfi_adjust_cfa_offset 136
	test %rsp, %rsp
	jnz 1f
	add $136, %rsp
	.cfi_adjust_cfa_offset -136
	ret
1:	pause
	add $136, %rsp
	.cfi_adjust_cfa_offset -136
	pause
	ret
	.cfi_endproc
end two_epilogues

/* Runs its callee on another stack, as a coroutine or a split stack does. */
function on_own_stack
	.cfi_startproc
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	lea own_stack_end(%rip), %rsp
	call leaf
	leave
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	ret
	.cfi_endproc
end on_own_stack

/* From here on there is no CFI. */

function bare
	push %rbp
	push %rbx
	sub $40, %rsp
	mov $3, %ebp
1:	call bare_leaf
	dec %ebp
	jnz 1b
	add $40, %rsp
	pop %rbx
	pop %rbp
	ret
end bare

function bare_leaf
	push %r12
	mov $10, %r12d
1:	push %rax
	pop %rax
	dec %r12d
	jnz 1b
	pop %r12
	ret
end bare_leaf

function bare_with_rbp
	push %rbp
	mov %rsp, %rbp
	rdtsc
	and $0xf0, %eax
	sub %rax, %rsp
	call bare
	leave
	ret
end bare_with_rbp

/* Its frame is full of return addresses that are not its own. */
function decoys
	lea 1f(%rip), %rax
	push %rax
	push %rax
	push %rax
	call bare_leaf
	add $24, %rsp
	ret
end decoys

function never_called
	call leaf
1:	ret
end never_called

	.bss
	.p2align 4
	.skip 65536
own_stack_end:
	.section .note.GNU-stack, "", @progbits
