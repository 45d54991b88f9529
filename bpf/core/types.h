/* The types that the kernel and user space share. Go's are generated from these. */
#pragma once

#include <linux/types.h>

#include "../runtime/states_gen.h"
#include "x86_64/registers.h"

#define PAGE_BYTES 4096
#define NAME_BYTES 16
#define PATH_BYTES 1024
#define KERNEL_FRAMES 127

/* A stack deeper than the two together keeps its leaf end, and its root end in a ring. The second must divide the first. */
enum frame_limit { LEAF_FRAMES = 4096, ROOT_FRAMES = 512 };

/* The same for a chain of script frames. */
enum link_limit { LEAF_LINKS = 2560, ROOT_LINKS = 512 };

/* A frame is 64 bits, the top four of which are its kind. One in a file names no process, so processes share stacks. */
enum frame_kind {
	FRAME_FILE,    /* a file id, then a 32-bit offset in that file */
	FRAME_ADDRESS, /* an address in code that no ELF file backs */
	/* The kinds from here to FRAME_SCRIPT are for runtimes to claim. They are in a file too. */
	FIRST_RUNTIME_KIND,
	/* A script frame is two words: the runtime and a code object's address, then a print and a position. */
	FRAME_SCRIPT = 11,
	FRAME_POSITION,
	FRAME_ANCHOR, /* in a chain only: the runtime, and in the next word the anchor of the run that ends here */
	FRAME_MEMO,   /* in the rule cache only */
	FRAME_KERNEL,
};
#define KIND_SHIFT 60
#define FILE_ID_BITS 28
#define RUNTIME_SHIFT 56
#define MAX_RUNTIMES 16
#define POSITION_BITS 28
#define FRAME_OF_KIND(kind) ((__u64)(kind) << KIND_SHIFT)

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
	/* This plus a runtime's number says that its stack was changing, or is garbage. */
	BAD_RUNTIME_STACK,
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
	FILE_HAS_RUNTIME = 16,
};

struct file_state {
	__u32 id;
	__u32 first_line;
	__u32 text_offset; /* where the first executable segment starts in the file; for a part, where the mapping does */
	__u32 loaded_end;  /* a mapping from this offset on is of a part */
	__u16 slab;
	__u16 flags;
};

/* A file's executable segments: where each ends in the file, and what turns its offsets into stated addresses. */
#define CODE_SEGMENTS 4
struct runtime_file_head {
	__u32 runtime, unused;
	__u32 ends[CODE_SEGMENTS];
	__u64 shifts[CODE_SEGMENTS];
};

/* What user space says of a file that holds a runtime. */
struct runtime_file {
	struct runtime_file_head head;
	union {
		RUNTIME_BUILDS
	} build;
};

/* A runtime's file as an address space has loaded it. The bias plus a stated address is an address there. */
struct instance {
	__u64 bias;
	__u32 file, unused;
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

/* The sum for one stack, owner and event. The owner stands for a process, a thread if they are kept apart, and a context. */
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
	RECORD_SPLIT,
	RECORD_RETURN, /* part of a hand-over */
	/* A stack with script frames follows its chain, its stack pointers and its code, all with the same slot. */
	RECORD_CHAIN,
	RECORD_POINTERS,
	RECORD_CODE,
};

struct record_header {
	__u32 kind;
	__u32 slot;
};

/* Followed by the frames, leaf first. */
struct stack_record {
	struct record_header header;
	__u64 id;
	__u64 process; /* set if a frame is an address or a script's, which has a meaning only there */
	__u32 depth;
	__u8 kernel_depth;
	__u8 outcome;
	__u8 has_snapshot, has_script;
};

/* The runtimes that an address space is known to have. */
struct space {
	__u64 id;
	__u32 present; /* a bit for each runtime, without which its instance means nothing */
	__u32 is_recalled;
	struct instance instances[RUNTIME_COUNT];
};

/* An element of a chain: the two words of a script frame, or of an anchor. */
struct link {
	__u64 first, second;
};

/* Followed by the links, leaf first. */
struct chain_record {
	struct record_header header;
	__u32 links, broken;
	struct space space;
};

/* A record of code is a header and any number of these, each followed by its bytes, which are padded to whole words. */
struct code_part {
	__u64 address, size;
};

/* The kernel takes user space to know a code object that a process's stacks have shown within so many epochs. */
#define CODE_EPOCHS 16

/* A context's texts are the names and the values of its labels in turn. */
#define LABEL_TEXTS 16
struct label_text {
	__u8 size;
	__u8 bytes[63];
};

/* A process between two changes of its program, name or cgroup, or one of its threads. Followed by its context. */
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
	/* For seek.h: a bit for each sought runtime of which a file is known, and a count that moves with each such file. */
	__u32 sought, sought_files;
};

/* The size of each of a slot's two banks. */
enum tally_limit { TALLIES = 512 };
