/* The layouts of GHC's runtime from version 8.10 on, as in package haskell, and the state of a Haskell walk. */
#pragma once

#include <linux/types.h>

/* The runtime reserves a terabyte here. */
#define GHC_HEAP 0x4200000000ULL
#define GHC_HEAP_BYTES (1ULL << 40)

/* StgRun, the one way from C into Haskell, keeps this much spill space under the registers that it saves. */
#define SPILL_BYTES 16384
#define SAVED_BYTES 56
/* The words go on into the scheduler's frame. One of them is the capability. */
#define ENTRY_WORDS 25
union stg_run_frame {
	struct {
		__u64 bx, bp, r12, r13, r14, r15, caller;
	};
	__u64 words[ENTRY_WORDS];
};

/* BaseReg, which is r13, points this far into a capability. */
#define BASE_IN_CAPABILITY 24
#define PART_IN_CAPABILITY 888
struct capability_part {
	__u64 cost_centres; /* null unless the program was built for profiling */
	__u64 thread;
	__u64 unused[6];
	__u64 running_task;
	__u64 unused_too[5];
	__u64 foreign_calls;
};

/* A profiling build adds this to the header of each closure. The structures below are read from past it. */
#define PROFILING_HEADER 16

struct ghc_thread {
	__u64 unused[3];
	__u64 chunk;
	__u64 unused_too[5];
	__u64 capability[2]; /* the second from 9.10 on */
	__u64 label[2];      /* likewise, from 9.6 on */
	__u64 unused_still[2];
	__u64 cost_centres[3]; /* the second from 9.6 on, and the third from 9.10 */
};

/* The collector sets this bit in the first word of a closure that it has copied elsewhere. */
#define MOVED 1

#define LIMIT_IN_CHUNK 192 /* where SpLim, which is r15, points */
struct chunk_header {
	__u64 info;
	__u32 words, unused;
	__u64 sp; /* stale while the thread runs */
};

/* A call into Haskell, which a safe call out of it suspends. */
struct in_call {
	__u64 bound, thread, capability, unused[2], task, outer, previous, next;
};

struct cost_centre_stack {
	__u64 id, centre, parent, unused[2], depth;
};
#define MAX_COST_CENTRES 4096

/* It lies just before the address that a frame returns to. */
struct info_table {
	__s32 layout, unused;
	__u32 type, unused_too;
};
#define BITMAP_IN_BCO 40

enum closure_type {
	RET_BCO = 29,
	RET_SMALL,
	RET_BIG,
	RET_FUN,
	UPDATE_FRAME,
	CATCH_FRAME,
	UNDERFLOW_FRAME,
	STOP_FRAME,
	ARR_WORDS = 42,
	ATOMICALLY_FRAME = 55,
	CATCH_STM_FRAME = 57,
	ANN_FRAME = 65,
};

enum haskell_phase { IN_STG_FRAMES, IN_SKIPPED_CHUNKS, IN_COST_CENTRES };

#define PENDING_COPIES 64

struct haskell_walk {
	__u8 phase;
	__u8 nested;     /* a Haskell stack has been walked, so any further one is in a safe call */
	__u8 header;     /* zero or PROFILING_HEADER */
	__u8 candidates; /* words left to try as the top frame */
	__u32 frames;    /* hidden ones too */
	__u64 sp, end;
	/* The candidate for the top frame, and the walk as it stood before it. */
	__u64 top, top_hash;
	__u32 top_depth, skipped;
	__u64 next, resume; /* the chunk or cost-centre stack to look at, and the chunk to go on from */
	__u64 landmark;     /* a chunk that has been passed */
	__u64 chunks;
	__u64 underflow;    /* the info pointer of an underflow frame */
	__u64 data_start, data_size, data_bias;

	/* What the slot's last full search learned of an address space, whose id is in owner. */
	struct {
		__u64 owner, caller, chunk_info;
		__u8 has_labels;
	} known;
	__u8 has_labels;  /* as of the thread found last */
	__u64 label;      /* an array of bytes, or zero */
	__u64 chunk_info; /* of the chunk opened last */

	__u64 bottom; /* of StgRun's frame */
	union stg_run_frame entry;
	__u64 capability, call_address, previous_call;
	struct capability_part part;
	struct ghc_thread thread;
	struct in_call call;

	__u64 copied;
	__u32 pending_count;
	__u64 pending[PENDING_COPIES];
};
