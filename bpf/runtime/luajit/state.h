/* The walk needs to know only that a process has LuaJIT. */
#pragma once

#include <linux/types.h>

struct luajit_build {
	__u32 unused;
};

struct luajit_walk {
	/* The address that is being tried as the interpreter's frame. */
	__u64 frame;
};
