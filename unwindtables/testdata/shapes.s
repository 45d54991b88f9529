# Each label that starts with "at_" is a place whose rule a test knows.
	.text
	.macro function name
	.globl \name
	.p2align 4
\name:
	.cfi_startproc
	.endm

	function standard
at_entry:
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	.cfi_offset %rbx, -24
	.cfi_offset %r13, -112
	.cfi_offset %r15, -120
at_frame_pointer:
	nop
	.cfi_remember_state
	.cfi_def_cfa %rsp, 1048584
	.cfi_restore %rbp
	.cfi_same_value %rbx
	.cfi_undefined %r13
	.cfi_register %r15, %rax
at_megabyte:
	.skip 70000, 0x90
	.cfi_restore_state
at_restored:
	nop
	.cfi_offset %rbp, -4096
at_far_rbp:
	ret
	.cfi_endproc
at_gap:
	ret

	function unusual
	.cfi_def_cfa %r11, 8
at_register:
	nop
	.cfi_escape 0x0f, 3, 0x76, 0x78, 0x06
	.cfi_escape 0x10, 6, 2, 0x76, 0
at_realigned:
	nop
	.cfi_restore %rbp
	.cfi_escape 0x0f, 7, 0x77, 0x10, 0x06, 0x23, 0x08, 0x23, 0x10
at_two_additions:
	nop
	.cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
at_plt:
	nop
	.cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3a, 0x2a, 0x33, 0x24, 0x22
at_ibt_plt:
	nop
	.cfi_escape 0x0f, 6, 0x77, 8, 0x79, 0, 0x22, 0x06
at_expression:
	nop
	.cfi_def_cfa %rsp, 0
at_cfa_at_rsp:
	nop
	.cfi_register %rip, %rdi
at_vfork:
	nop
	.cfi_restore %rip
	.cfi_def_cfa %rsp, -128
at_cfa_below_rsp:
	nop
	.cfi_undefined %rip
at_end:
	ret
	.cfi_endproc

	function rare_instructions
	.cfi_escape 0x12, 7, 0x7c       # def_cfa_sf rsp, 32
	.cfi_escape 0x05, 6, 2          # offset_extended rbp, -16
	.cfi_escape 0x11, 3, 3          # offset_extended_sf rbx, -24
	.cfi_escape 0x2f, 12, 1         # GNU_negative_offset_extended r12, 8
	.cfi_escape 0x2e, 16            # GNU_args_size
	.cfi_escape 0x14, 7, 0          # val_offset rsp, 0
	.cfi_escape 0x05, 20, 9         # offset_extended xmm3
at_extended:
	nop
	.cfi_escape 0x13, 0x7a          # def_cfa_offset_sf 48
	.cfi_escape 0x06, 6             # restore_extended rbp
	.cfi_escape 0x15, 13, 0x7f      # val_offset_sf r13, 8
	.cfi_escape 0x16, 15, 1, 0x30   # val_expression r15, 0
at_values:
	ret
	.cfi_endproc

	function empty
	.cfi_endproc
	function after_empty
	.cfi_def_cfa_offset 24
at_after_empty:
	ret
	.cfi_endproc

	.section .note.GNU-stack, "", @progbits
