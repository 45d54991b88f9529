/* What the walk knows of a Perl build, and the state of a walk. */
#pragma once

#include "../../core/local.h"

/* As in userspace/internal/runtimes/perl. Addresses are those that the file states. */
struct perl_build {
	/* With threads: where the thread's own interpreter is named, and the offsets of two variables in it. */
	struct thread_local interpreter;
	/* Without threads these are addresses. */
	__u32 statement, level;
	__u32 has_threads;
};

struct perl_walk {
	/* These two outlast a walk. */
	struct perl_build build;
	__u32 file;

	/* The statement that the next frame is at. */
	__u64 statement;
	/* The stack of contexts that is being walked, the one to follow it, and the index of the context to take next. */
	__u64 contexts, next_level;
	__s32 index, level_type;
	__u64 landmark, steps;
	/* Whether the frame at the bottom of this level is a block, which no context of a sub stands for. */
	__u8 has_block, is_run_open;
};
