/* What the walk knows of a build of Erlang's BEAM, and the state of a walk. */
#pragma once

#include <linux/types.h>

/* As in userspace/internal/runtimes/beam. The variables are stated addresses, and the scheduler is file offsets. */
struct beam_build {
	__u32 normal_exit, frame_layout, scheduler_start, scheduler_end;
};

struct beam_walk {
	/* These are read at a walk's first frame of Erlang. */
	struct beam_build build;
	__u64 normal_exit;
	__u8 may_change_stacks;
};
