/* The weight of a block that Go's own profiler has drawn. */
#pragma once

#include "../../core/scratch.h"

#define GOLANG_ONE 65536
/* A block of so many times the rate is as good as sure to be drawn. */
#define GOLANG_SURE 16

/*
 * The operand is the mean distance between samples, which is exponential. So with x = size / rate a block stands for
 * size / (1 - e^-x) bytes, which is size + rate / (1 + x/2! + x^2/3! + ...).
 */
GLOBAL int golang_weigh(struct scratch *s)
{
	if (!s)
		return 0;
	__u64 rate = s->hit.operand, size = ((struct user_registers *)bpf_task_pt_regs(bpf_get_current_task_btf()))->cx;
	s->hit.size = s->hit.bytes = size;
	if (rate > 1 && size / rate < GOLANG_SURE) {
		__u64 x = size * GOLANG_ONE / rate, sum = GOLANG_ONE;
#pragma unroll
		for (int term = 7; term > 1; term--)
			sum = GOLANG_ONE + sum * x / (GOLANG_ONE * term);
		s->hit.bytes += rate * GOLANG_ONE / sum;
	}
	return 0;
}
