/* The span that a thread works on, from the record to which otel_thread_ctx_v1 points (OpenTelemetry's OTEP 4947). */
#pragma once

#include "../../core/context.h"
#include "../../core/hooks.h"
#include "../../core/instances.h"
#include "../../core/x86_64/local.h"

struct otel_record {
	__u64 trace[2], span;
	__u8 valid;
} __attribute__((packed));

GLOBAL int otel_add_span(struct scratch *s)
{
	if (!s || !LOAD_BUILD(s, otel))
		return 0;
	struct otel_record record;
	__u64 address = thread_local_word(&s->otel.build.record, s->space.instances[RUNTIME_otel].bias);
	if (may_be_address(address) && READ(record, address) && record.valid == 1 && record.span && record.trace[0] | record.trace[1])
		add_span(s, record.trace[0], record.trace[1], record.span);
	return 0;
}

INLINE int otel_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_LABEL && is_present(s, RUNTIME_otel))
		otel_add_span(s);
	return DECLINED;
}
