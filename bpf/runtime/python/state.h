/* What the walk knows of a CPython build, and the state of a walk. */
#pragma once

#include <linux/types.h>

/* All that is read of a thread, a frame or a code object lies within this. */
#define PYTHON_OBJECT_BYTES 256
/* How much of each end of a string goes into a print. */
#define PYTHON_PRINTED_BYTES 32

/* Offsets, as in userspace/internal/runtimes/python. One that a version lacks is zero. */
struct python_build {
	__u64 runtime;
	__u16 minor;
	__u16 thread_bytes, frame_bytes, code_bytes;
	__u16 interpreters, next_interpreter, threads;
	__u16 next_thread, thread_id, thread_frame;
	__u16 run_frame, run_previous;
	__u16 frame_previous, frame_code;
	__u16 frame_instruction, frame_entry, frame_copy;
	__u16 entry_owner;
	__u16 object_type, type_name;
	__u16 code_name, code_file, code_lines;
	__u16 code_first_line, code_version;
	__u16 code_instructions, code_copies;
	__u16 text_length, text_state, text_kind_bit;
	__u16 text_header, wide_text_header;
	__u16 bytes_length, bytes_header;
	__u16 gil_in_runtime, interpreter_gil;
	__u16 gil_bytes, gil_holder, gil_locked;
};

struct python_walk {
	/* These outlast a walk. The type of code objects is static, and so the same for as long as the process is. */
	struct python_build build;
	__u32 file;
	__u64 code_type, code_type_owner;

	/* The search for the thread: its pthread_t, and the interpreter and the thread state to try next. */
	__u64 self, next_interpreter, thread;
	__u8 has_searched, is_only_interpreter, is_first_run;

	/* The frame to take next, and in 3.11 and 3.12 the _PyCFrame of its run and that of the run after. */
	__u64 frame, record, outer_record;
	__u64 landmark, steps;
	/* The chain as it stood before the thread state's first run, and how many links it had before this run. */
	__u64 first_hash;
	__u32 first_link, run_link;

	/* The last code object and file name. Nothing is freed during a walk, so an equal address is the same object. */
	__u64 code, copies, file_name, file_print;
	__u32 print;

	/* Room for single reads: of a thread or a code object, and of a string or anything small. */
	__u64 header[PYTHON_OBJECT_BYTES / 8], text[PYTHON_OBJECT_BYTES / 8];
	__u64 text_address, text_bytes;
};
