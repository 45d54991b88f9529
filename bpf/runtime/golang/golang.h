/* Go. Its ordinary frames have rules like any others. It is always loaded, so its names need not begin with golang_. */
#pragma once

#include "../../core/hooks.h"
#include "allocations.h"
#include "handover.h"
#include "labels.h"
#include "step.h"

INLINE int golang_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_FOLLOW)
		return step_in_go_runtime(s);
	if (hook == HOOK_WEIGH)
		return golang_weigh(s);
	if (hook == HOOK_LABEL && is_present(s, RUNTIME_golang))
		golang_add_labels(s);
	return hook == HOOK_COPY && copy_go_runtime(s) ? GO_ON : DECLINED;
}
