/* What the walk knows of a HotSpot build, and the state of a walk. */
#pragma once

#include <linux/types.h>

#define HOTSPOT_HEAPS 4
/* All that is read of a block of the code cache, or of a ConstMethod, lies within this. */
#define HOTSPOT_HEADER_BYTES 512

/* Where a part of a compiled method begins. */
struct hotspot_part {
	__u16 pointer, offset, short_offset;
};

/* As in userspace/internal/runtimes/hotspot. The first four are the stated addresses of variables. */
struct hotspot_build {
	__u64 heaps, interpreter, call_return, collected_heap;
	__u16 has_one_heap, has_pointers;
	__u16 array_length, array_data;
	__u16 heap_start, heap_end, heap_map, heap_shift, heap_state_bytes;
	__u16 queue_start, queue_size, collections;
	__u16 block_bytes, block_used, header_bytes, nmethod_bytes;
	/* These count from the start of the block. */
	__u16 blob_name, blob_size, blob_header_size, blob_frame_size, blob_frame_complete, blob_code;
	__u16 compile_id, deopt_handler, deopt_handle_handler, original_pc;
	__u16 method_constant, constant_bytes, constant_pool, constant_code_size, constant_name;
	__u16 pool_bytes, pool_holder, class_name, symbol_hash;
	__u16 frame_bcp, entry_bytes;
	/* The rest is needed only for names. */
	__u16 symbol_length, symbol_text, pool_source, class_source, nmethod_method;
	struct hotspot_part places, places_end, scopes, scopes_end, methods;
	__u16 unused[3];
};

struct hotspot_heap {
	__u64 start, size, map, shift;
	__u64 state; /* the address of what changes as blocks come and go */
};

/* A blob of the code cache. Offsets count from its address. */
struct hotspot_blob {
	__u64 address, name;
	__u32 size, frame_bytes, frame_complete, print;
	__u32 deopt_handler, deopt_handle_handler, original_pc, is_method;
};

struct hotspot_walk {
	/* These outlast a walk: a virtual machine does not move them once it has started. owner is its address space's id. */
	__u64 owner;
	__u32 file, has_started;
	struct hotspot_build build;
	struct hotspot_heap heaps[HOTSPOT_HEAPS];
	__u64 interpreter, interpreter_size, call_return, collections_address;

	/* These are of one walk. */
	__u64 era, code_era, inlined_copies;
	__u64 copied_pool; /* the last constant pool that was copied for this stack */
	struct hotspot_blob blob;
	__u64 cursor, bound;
	__u64 header[HOTSPOT_HEADER_BYTES / 8 + 1];
};
