# Procedures laid out as GHC's code generator does. Each mark gives the name of its place, and then the name with
# -finfo-table-map if that differs. A plus sign stands for an address.
.macro function type=14, pointers=0
	.p2align 3
	.long 5, 1, \pointers, 0, \type, 0
.endm
.macro thunk
	.p2align 3
	.long 1, 0, 16, 0
.endm
.macro exported name
	function
	.globl \name
	.protected \name
\name:
.endm
.macro end name
	jmp *(%rbp)
	.size \name, . - \name
.endm

.text
	exported Till_ring_info
	end Till_ring_info
	function
	# is shop.so+
	jmp *(%rbp)

	function
.Lcount:
	# is Shop+ Shop.count@src/Shop.hs
	jmp *(%rbp)
	exported Shop_open_info
	# is Shop.open
	jmp .Lcount
	.size Shop_open_info, . - Shop_open_info

	thunk
.Lof_unexported:
	# is Shop+ Shop.audit~
	jmp *(%rbp)
	function
.Laudit:
	lea .Lreturn(%rip), %rax
	lea .Lof_unexported(%rip), %rax
	jmp *(%rbx)
	.p2align 3
	.long 0, 0, 30, 0
.Lreturn:
	# is Shop+ Shop.audit@src/Shop.hs
	jmp *(%rbp)

.Lslow:
	# is Shop.$wbill
	jmp Shop_zdwbill_info
	thunk
.Linner:
	# is Shop.$wbill~
	jmp *(%rbp)
	function 9, 1
.Louter:
	lea .Linner(%rip), %rax
	jmp *(%rbp)
	.p2align 3
	.long .Lslow - Shop_zdwbill_info, 0, 7, 0, 0, 7, 0, 0, 14, 0
	.globl Shop_zdwbill_info
	.protected Shop_zdwbill_info
Shop_zdwbill_info:
	lea .Louter(%rip), %rax
	end Shop_zdwbill_info

	.p2align 3
_Shop_zdwsort_rzZ_entry:
	function
	# is Shop.$wsort
	jmp *(%rbp)
	.p2align 3
_Shop_go_s4ii_entry:
	function 9, 1
.Lgo:
	# is Shop.close.go
	jmp *(%rbp)
	.p2align 3
_Shop_sat_s4ij_entry:
	thunk
.Lsat:
	# is Shop.close~
	jmp *(%rbp)
	exported Shop_close_info
	lea .Lgo(%rip), %rax
	lea .Lsat(%rip), %rax
	end Shop_close_info
	# is shop.so+
	ret

	.globl stg_takeMVarzh
stg_takeMVarzh:
	# is takeMVar#
	end stg_takeMVarzh
	.fill 16, 1, 0x90
	.globl SSL_get_info
SSL_get_info:
	# is SSL_get_info
	ret
	.size SSL_get_info, . - SSL_get_info

.data
	.quad 0
.ifdef IPE
.text
register:
	lea node(%rip), %rdi
	jmp stg_takeMVarzh
.section .init_array, "aw"
	.quad register
.data
node:	.quad 0, 0, 3, tables, entries, 3 * 24, strings, 0
	.long unit - strings, module - strings
tables:	.quad .Lcount, .Laudit, Till_ring_info
entries:
	.long count_table - strings, 14, 0, count - strings, file - strings, span - strings
	.long audit_table - strings, 14, 0, audit - strings, file - strings, span - strings
	.long 0, 14, 0, 0, 0, 0
strings: .byte 0
unit:	.string "shop-1.0-abc"
module:	.string "Shop"
count_table: .string "$wcount_r1aB_info"
count:	.string "count"
audit_table: .string "audit_r1aC_info"
audit:	.string "audit"
file:	.string "src/Shop.hs"
span:	.string "(12,1)-(13,45)"
.endif
