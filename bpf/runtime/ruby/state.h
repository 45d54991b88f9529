/* What the walk knows of a Ruby build, and the state of a walk. */
#pragma once

#include "../../core/local.h"

#define RUBY_PRINTED_BYTES 64

/* As type description in userspace/internal/runtimes/ruby, which says what each is. */
struct ruby_build {
	struct thread_local context;
	__u32 vm, symbols, class_path_id;
	__u32 text_start, text_end;
	__u16 objspace, gc_flags, gc_count, last_operator;
	__u16 minor, frame_bytes, lines, class_path, attached, singleton;
	__u32 unused;
};

struct ruby_walk {
	/* These two outlast a walk. */
	struct ruby_build build;
	__u32 file;

	/* How many links the chain had before the walk, and after its last run. */
	__u32 first_link, run_link;
	/* The VM's stack. Values grow up from its start, and control frames down from its end. */
	__u64 start, end, top, frame;
	/* The last file. Nothing is freed during a walk, so an equal address is the same object. */
	__u64 path, path_print;
	/* The values that are in s->copy.bytes. */
	__u64 view_start, view_size;
	/* Stands for a process, and a time in which nothing that is on its stacks can be freed. */
	__u64 era;

	/* Room for single reads. */
	__u64 environment[3], header[5], text[RUBY_PRINTED_BYTES / 8];
	__u64 text_address, text_bytes;
};
