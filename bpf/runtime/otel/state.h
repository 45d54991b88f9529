/* Where a file keeps the pointer to OpenTelemetry's thread-context record. */
#pragma once

#include <linux/types.h>

/* What the loader leaves at the slot. */
enum otel_access {
	OTEL_FIXED,      /* there is no slot: a program's own variables are at a known offset from the thread pointer */
	OTEL_OFFSET,     /* such an offset */
	OTEL_MODULE,     /* a module's number, then an offset in its block */
	OTEL_OWN_MODULE, /* the file's own number */
	OTEL_DESCRIPTOR, /* a function, then either an offset from the thread pointer or the address of a number and an offset */
};

/* As in userspace/internal/runtimes/otel. */
struct otel_build {
	__u64 slot;  /* as the file states it */
	__s64 shift; /* from where the slot leads, to the variable */
	__u8 access, is_musl;
};

struct otel_walk {
	/* These outlast a walk. */
	struct otel_build build;
	__u32 file;
};
