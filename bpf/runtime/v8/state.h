/* What the walk knows of a V8 build, and the state of a walk. */
#pragma once

#include <linux/types.h>

/* All that a walk reads of an object lies within this. */
#define V8_OBJECT_BYTES 128
#define V8_SCRIPTS 8
#define V8_CALLS 32
#define V8_PENDING 32
#define V8_COPIED_MAPS 16

/* As in userspace/internal/runtimes/v8. Fields are offsets, unless their names say otherwise. */
struct v8_build {
	__u32 builtins, builtins_size; /* in the file */
	__u16 stream_type, code_type, shared_type, script_type, scope_type, bytecode_type;
	__u16 regexp_marker, wasm_marker, baseline_kind;
	__u16 stream_header, stream_code; /* the second is zero where a Code holds its own instructions */
	__u16 code_flags, code_size, code_data, code_positions;
	__u16 deopt_count, deopt_literals, deopt_id, deopt_shared, deopt_inlinings;
	__u16 function_shared, shared_name, shared_script, shared_literal;
	__u16 bytecode_positions, bytecode_header, scope_variables, wrapped_shared;
};

/* The words around a frame pointer, as every version has them. */
struct v8_frame {
	__u64 bytecode_offset, bytecode, argument_count, function;
	__u64 context; /* or, in a frame that runs no JavaScript function, an even marker */
	__u64 caller_fp, return_address;
};

/* What has named a frame earlier in the walk. */
struct v8_call {
	__u64 key, id;
	__u32 print, position;
};

struct v8_walk {
	/* These outlast a walk. */
	struct v8_build build;
	__u32 file;
	__u32 print;
	__u64 stream_map, stream_map_space;

	/* Where the builtins were last met, and what turns an address there into a frame. */
	__u64 builtins, builtins_bias;
	/* What the leaf's step tells the next: its site has been shown, or is a guess. */
	__u8 is_shown, is_guess, is_builtin_function, kind;
	__u32 position;
	struct v8_frame frame;

	/* What names the frame, with print and position. */
	__u64 id;
	/* The last function and compiled code. Nothing is freed during a walk, so an equal address is the same object. */
	__u64 function, shared, data, start, size, code, code_shared;
	__u32 function_print, code_print;
	struct {
		__u64 key, id;
	} scripts[V8_SCRIPTS];
	struct v8_call calls[V8_CALLS];
	__u64 object[V8_OBJECT_BYTES / 8];

	/* The frame that is noted next for a hand-over. */
	__u64 site, fp;
	/* Objects that are yet to be copied, and how many inlined functions are. */
	__u64 pending[V8_PENDING];
	__u64 copied_maps[V8_COPIED_MAPS]; /* each with its type in the low 16 bits */
	__u64 last_script, safepoints, safepoint_bytes;
	__u32 pending_count, inlined;
};
