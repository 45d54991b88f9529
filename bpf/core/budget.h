/* The budget for stacks that programs cause at a rate of their own choosing. */
#pragma once

#include "event_types.h"
#include "scratch.h"

/* Stacks may take one part in BUDGET_SHARE of each CPU's time, beyond a reserve. */
#define BUDGET_SHARE 4
#define RESERVE_NS 1000000000ULL
/* Each step past the reserve halves the share of hits that get a stack. */
#define THINNING_STEP_NS 10000000
#define MOST_HALVINGS 20
/* A probe that seems to have taken longer was preempted. */
#define LONGEST_STACK_NS 1000000

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct meter);
} meters SEC(".maps");

INLINE struct meter *meter_of_cpu(void)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(&meters, &zero);
}

/* Whether to pass over a hit. The choice is random, so that it cannot fall in step with a loop. */
INLINE int thin_out(struct scratch *s, struct meter *meter, __u64 now)
{
	__s64 debt = meter->due - now - BUDGET_SHARE * RESERVE_NS;
	if (debt <= 0)
		return 0;
	__u64 halvings = (__u64)debt / THINNING_STEP_NS + 1;
	if (!(bpf_get_prandom_u32() & ((1 << (halvings < MOST_HALVINGS ? halvings : MOST_HALVINGS)) - 1)))
		return 0;
	s->control.thinned++;
	return 1;
}

/* Pays for a stack that has been taken since start. */
INLINE void charge(struct meter *meter, __u64 start)
{
	__u64 spent = bpf_ktime_get_boot_ns() - start;
	meter->due = (meter->due > start ? meter->due : start) + BUDGET_SHARE * (spent < LONGEST_STACK_NS ? spent : LONGEST_STACK_NS);
}
