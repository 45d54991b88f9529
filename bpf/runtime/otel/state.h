/* Where a file keeps the pointer to OpenTelemetry's thread-context record. */
#pragma once

#include "../../core/local.h"

/* As in userspace/internal/runtimes/otel. */
struct otel_build {
	struct thread_local record;
};

struct otel_walk {
	/* These outlast a walk. */
	struct otel_build build;
	__u32 file;
};
