/* The types that the kernel and user space share. Go's are generated from these. */
#pragma once

#include <linux/types.h>

#define PAGE_BYTES 4096
#define NAME_BYTES 16
#define PATH_BYTES 1024
#define KERNEL_FRAMES 127

/* A stack deeper than the two together keeps its leaf end, and its root end in a ring. */
enum frame_limit { LEAF_FRAMES = 4096, ROOT_FRAMES = 512 };

/* A frame is 64 bits, the top four of which are its kind. It names no process, so processes share stacks. */
enum frame_kind {
	FRAME_FILE,    /* a 28-bit file id, then a 32-bit offset in that file */
	FRAME_ADDRESS, /* an address in code that no ELF file backs */
	/* These four are in a file too. */
	FRAME_HASKELL,     /* Haskell code that is running or has called C */
	FRAME_STG,         /* a return point on a Haskell stack */
	FRAME_PLUMBING,    /* one of a type that only GHC's runtime pushes */
	FRAME_COST_CENTRE, /* data, not code */
	FRAME_KERNEL = 15,
};
#define FRAME_OF_KIND(kind) ((__u64)(kind) << 60)

/* How a walk ended. */
enum outcome {
	WALKING,
	COMPLETE,
	HANDED_OVER,
	STACK_UNREADABLE,
	FILE_UNREADABLE,
	TOO_DEEP,
	OVER_BUDGET,
	PROCESS_32BIT,
	BAD_HASKELL_STACK,
};

/* The stack id for a sample whose stack the ring buffer had no room for. */
enum special_stack { STACK_UNSENT = 1 };

/* A file's identity. An inode number alone is reused, and a file can be rewritten in place. All zero is the vDSO. */
struct file_key {
	__u64 inode;
	__u64 size;
	__s64 modified_seconds;
	__u32 modified_nanoseconds;
	__u32 device;
	__u64 instance;  /* tells apart what the rest cannot: the subvolumes of a file system, or address spaces */
	__u32 in_memory; /* set for anonymous code, whose address is in place of the inode */
	__u32 part;      /* for an ELF file that was found within: the page from which it is mapped, counted from 1 */
};

enum file_flag {
	FILE_HAS_TABLE = 1,
	FILE_NOT_ELF = 2,
	FILE_LOST = 4,     /* user space cannot open it */
	FILE_REMAPPED = 8, /* in a mapping: moved to anonymous memory, and counted from the text's first page */
};

struct file_state {
	__u32 id;
	__u32 first_line;
	__u32 text_offset; /* where the first executable segment starts in the file; for a part, where the mapping does */
	__u32 loaded_end;  /* a mapping from this offset on is of a part */
	__u16 slab;
	__u16 flags;
};

/* An executable mapping. */
struct mapping {
	__u64 start;
	__u64 size;
	__u64 bias; /* an address plus this is its frame */
	__u32 first_line;
	__u16 slab;
	__u16 flags;
};

/* The totals of one stack of one owner for one event. */
struct tally {
	__u64 stack;
	__u64 owner;
	__u64 value;
	__u32 hits;
	__u32 event;
};

/* The first word of every record in the ring buffer. */
enum record_kind {
	RECORD_STACK = 1,
	RECORD_OWNER,
	RECORD_TALLY,
	RECORD_FILE,
	/* A hand-over is registers, then mappings and memory, then a stack, all with the same slot. */
	RECORD_REGISTERS,
	RECORD_MAPPINGS,
	RECORD_MEMORY,
	RECORD_HIT,
	RECORD_WAKE,
	RECORD_RETURN, /* part of a hand-over */
};

struct record_header {
	__u32 kind;
	__u32 slot;
};

/* Followed by the frames, leaf first. */
struct stack_record {
	struct record_header header;
	__u64 id;
	__u64 process; /* set if a frame is an address, which has a meaning only there */
	__u32 depth;
	__u16 kernel_depth;
	__u8 outcome;
	__u8 has_snapshot;
};

/* A process between two changes of its program, name or cgroup; or one of its threads. */
struct owner_record {
	struct record_header header;
	__u64 id;
	__u64 process; /* the same for all threads */
	__u64 cgroup;
	__u32 pid;
	__u32 tid;
	__u32 parent_pid;
	__u32 executable; /* a file id, or zero */
	__u8 process_name[NAME_BYTES];
	__u8 thread_name[NAME_BYTES];
};

struct tally_record {
	struct record_header header;
	struct tally tally;
};

/* A file seen for the first time, with what it takes to open it, even if the process has gone by then. */
struct file_record {
	struct record_header header;
	struct file_key key;
	__u64 start, end; /* the mapping, or zero for the process's executable */
	__u64 root;       /* stands for the process's root directory */
	__u32 id;
	__u32 pid;
	__u32 tid;
	__u16 path_size;
	__u16 size_in_root;    /* how much of the path lies below the process's root */
	__u8 path[PATH_BYTES]; /* elements from the last to the first, each ending in a zero */
};

/* The kernel's struct pt_regs, whose layout is ABI. */
struct user_registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, syscall, ip;
	__u16 cs, unused[3];
	__u64 flags, sp, ss;
};

/* As rbp: no address, so a rule that needs it fails; and not zero, which marks a first frame. */
enum special_register { LOST_BP = 1 };

struct registers_record {
	struct record_header header;
	struct user_registers registers;
	__u64 fs_base;
	__u64 live_thread; /* if set, no memory follows: this thread is asleep, and user space reads from it */
	/* Where the kernel's walk stopped, for user space to go on from if the copy has a gap before. None if sp is zero. */
	struct {
		__u64 site, sp, bp, exact;
	} reached;
};

/* Followed by the bytes. */
struct memory_record {
	struct record_header header;
	__u64 address;
};

/* A return address that a return probe has replaced, in its slot on the stack, by the trampoline's. */
struct return_record {
	struct record_header header;
	__u64 slot, trampoline, address;
};

/* The head of a slot: the part that user space reads and writes while walks run. */
struct slot_control {
	__u32 busy;
	__u32 epoch; /* its lowest bit picks the bank of tallies */
	__u32 claims;
	__u32 index;
	__u64 lost;
	__u64 thinned; /* the hits that got no stack of their own for lack of budget */
};

enum tally_limit { TALLIES = 512 };
