/* What the walk knows of a PHP build, and the state of a walk. */
#pragma once

#include "../../core/local.h"

/* As in userspace/internal/runtimes/php. Addresses are those that the file states. */
struct php_build {
	__u32 current_frame, text_start, text_end, globals_offset;
	struct thread_local cache;
	__u32 loop_body;
	__u16 loop_frame_bytes, loop_keeps_bp;
	__u16 function_length, function_instructions, function_file, function_lines;
};

struct php_walk {
	/* These two outlast a walk. */
	struct php_build build;
	__u32 file;

	/* The frame to take next, the one last taken, and the generator that is being tried as the caller of that. */
	__u64 frame, taken, generator;
	__u64 landmark, steps;
	/* Nothing is freed during a walk, so an equal address is the same object. */
	__u64 file_name, file_print, class, class_print;
	/* Where the leaf is, if the interpreter keeps that in a register. */
	__u64 pinned;
	__u8 is_run_open, is_run_over;
};
