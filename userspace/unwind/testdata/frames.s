# One function for each kind of frame. A label in_NAME is a return address in it, and at_NAME an instruction.
	.macro function name
\name:	.cfi_startproc
	.endm
	.text

	function start
	.cfi_undefined rip
	call plain
in_start:
	hlt
	.cfi_endproc

	function plain
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	call leaf
in_plain:
	call *%rax
in_indirect:
	pop %rbx
	.cfi_def_cfa_offset 8
at_popped:
	ret
	.cfi_endproc

	function framed
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register rbp
	call leaf
in_framed:
	leave
	.cfi_def_cfa rsp, 8
	ret
	.cfi_endproc

	function by_rbx
	.cfi_def_cfa rbx, 8
	call leaf
in_by_rbx:
	ud2
	.cfi_endproc

	function by_memory
	.cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8	# CFA = *(rsp + 8) + 8
	call leaf
in_by_memory:
	ud2
	.cfi_endproc

	function endless_expression
	.cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff		# a skip to itself
	ud2
	.cfi_endproc

	function ends_in_call
	sub $24, %rsp
	.cfi_def_cfa_offset 32
	call leaf
	.cfi_endproc
in_ends_in_call:
	function leaf
	ret
	.cfi_endproc

	function like_vfork
	pop %rdi
	.cfi_def_cfa_offset 0
	.cfi_register rip, rdi
at_vfork:
	push %rdi
	ret
	.cfi_endproc

	# The CFI does not restore its state after the first epilogue.
	function two_epilogues
	sub $24, %rsp
	.cfi_adjust_cfa_offset 24
	jz 1f
	add $24, %rsp
	.cfi_adjust_cfa_offset -24
	ret
1:	add $24, %rsp
	.cfi_adjust_cfa_offset -24
at_second_epilogue:
	ret
	.cfi_endproc

	# The rest has no CFI.
	.p2align 4
bare:	sub $24, %rsp
	call leaf
in_bare:
	add $24, %rsp
	ret

	# Its last way out is a jump to an exception's handler, as in V8's calls to C++.
	.p2align 4
throws:	push %rbp
	mov %rsp, %rbp
	and $-16, %rsp
	call *%rbx
in_throws:
	mov 0xd0(%r13), %rsp
	mov 0xc8(%r13), %rbp
	jmp *%rdi

	.p2align 4
clone:	mov $435, %eax
	syscall
	test %rax, %rax
at_cloned:
	jz 1f
	ret
1:	xor %ebp, %ebp
	call *%rdx
	hlt

	.p2align 4
	nop
sigreturn:
	mov $15, %rax
	syscall
	hlt
