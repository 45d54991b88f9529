/* Where a file keeps a thread-local variable. It is a runtimes.ThreadLocal. */
#pragma once

#include <linux/types.h>

/* What the loader leaves at the slot. */
enum local_access {
	LOCAL_FIXED,      /* there is no slot: a program's own variables are at a known offset from the thread pointer */
	LOCAL_OFFSET,     /* such an offset */
	LOCAL_MODULE,     /* a module's number, then an offset in its block */
	LOCAL_OWN_MODULE, /* the file's own number */
	LOCAL_DESCRIPTOR, /* a function, then either an offset from the thread pointer or the address of a number and an offset */
};

struct thread_local {
	__u32 slot;  /* as the file states it */
	__s32 shift; /* from where the slot leads, to the variable */
	__u8 access, is_musl;
	__u16 unused;
};
