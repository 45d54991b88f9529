/* The registers that the kernel and user space share. */
#pragma once

#include <linux/types.h>

/* The kernel's struct pt_regs, whose layout is ABI. */
struct user_registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, syscall, ip;
	__u16 cs, unused[3];
	__u64 flags, sp, ss;
};

/* As rbp: no address, so a rule that needs it fails; and not zero, which marks a first frame. */
enum special_register { LOST_BP = 1 };
