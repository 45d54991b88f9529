# Code with no CFI. Each label that starts with "at_" or "after_" is a place whose rule a test knows.
	.text
	.globl _start
_start:
	xor %ebp, %ebp
	mov %rsp, %rdi
	and $-16, %rsp
	call endless
after_start:

endless:
	push %rbx
	sub $32, %rsp
1:	call *%rbx
after_call_in_loop:
	jmp 1b

	.p2align 4
dies:
	push %rbp
	push %r15
	push %rax
	call halt
after_no_return:
	push %r13
	pop %r13
	ret

	.p2align 4
loops_and_exits:
	push %rbx
	jmp 2f
1:	dec %ebx
2:	test %ebx, %ebx
	jnz 1b
at_exit_after_loop:
	mov $60, %eax
	syscall

	.p2align 4
halt:
	hlt
	jmp halt

	.p2align 4
clone:
	mov $56, %eax
	syscall
	test %eax, %eax
	jnz 1f
	xor %ebp, %ebp
	pop %rdi
	call *%r9
after_clone:
	mov %eax, %edi
	xor %eax, %eax
	mov $60, %al
	syscall
	hlt
1:	ret

	nop
after_handler:
	mov $15, %rax
at_sigreturn:
	syscall

	.p2align 4
vfork:
	pop %rdx
	mov $58, %eax
	syscall
at_vfork:
	push %rdx
	ret

	.p2align 4
saves_rsp:
	mov %rsp, %rax
	push %rbx
	and $-64, %rsp
	sub $64, %rsp
	mov %rax, 40(%rsp)
at_saved_rsp:
	mov 40(%rsp), %rsi
	mov -8(%rsi), %rbx
	lea (%rsi), %rsp
	ret

	.p2align 4
interpreter:
	push %r13
	sub $16, %rsp
at_computed_goto:
	jmp *%rax

	.p2align 4
at_plt_head:
	push slot(%rip)
at_plt_head_jump:
	jmp *slot(%rip)
	.p2align 4
at_plt:
	jmp *slot(%rip)
at_plt_push:
	.byte 0x68, 0, 0, 0, 0
at_plt_jump:
	jmp at_plt_head

	.data
slot:	.quad 0
	.section .note.GNU-stack, "", @progbits
