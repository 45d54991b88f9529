# 64,000 inlined calls, 1,000 deep, whose functions all take one name of 60 kB: 2 MB of DWARF that stand for 4 GB.
	.text
code:	.fill 64*11, 1, 0x90

	.section .debug_abbrev
	.byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x05, 0, 0             # unit: low_pc, high_pc
	.byte 2, 0x2e, 1, 0x11, 0x01, 0x12, 0x05, 0, 0             # function: the same
	.byte 3, 0x1d, 1, 0x11, 0x01, 0x12, 0x05, 0x31, 0x13, 0, 0 # inlined call: and abstract_origin
	.byte 4, 0x2e, 0, 0x47, 0x13, 0, 0                         # its origin: specification
	.byte 5, 0x2e, 0, 0x03, 0x08, 0, 0                         # their declaration: name
	.byte 0

	.section .debug_info
unit:	.long end - unit - 4
	.short 4
	.long 0
	.byte 8, 1
	.quad code
	.short 64*11
name:	.byte 5
	.fill 60000, 1, 'x'
	.byte 0, 2
	.quad code
	.short 64*11
	at = 0
	.rept 64
	.rept 1000
1:	.byte 4
	.long name - unit
	.byte 3
	.quad code + at
	.short 11
	.long 1b - unit
	.endr
	.fill 1000, 1, 0
	at = at + 11
	.endr
	.byte 0, 0
end:
