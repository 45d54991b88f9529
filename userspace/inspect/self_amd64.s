#include "textflag.h"

// func here() (pc, sp, fp uint64)
TEXT ·here(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ (SP), AX
	MOVQ AX, pc+0(FP)
	MOVQ SP, AX
	ADDQ $8, AX
	MOVQ AX, sp+8(FP)
	MOVQ BP, fp+16(FP)
	RET
