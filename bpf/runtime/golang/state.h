/* What the kernel knows of a Go program that can set pprof labels. It is told of no other. */
#pragma once

#include <linux/types.h>

struct golang_build {
	__u16 curg, labels; /* offsets in m and in g */
	__u8 in_map;        /* the labels are, until Go 1.23; later they are in a slice */
};

struct golang_walk {
	/* These outlast a walk. */
	struct golang_build build;
	__u32 file;
};
