/* Go. Its ordinary frames have rules like any others. */
#pragma once

#include "../../core/hooks.h"
#include "handover.h"
#include "step.h"

INLINE int golang_hook(struct scratch *s, enum hook hook)
{
	if (hook == HOOK_FOLLOW)
		return step_in_go_runtime(s);
	return hook == HOOK_COPY && copy_go_runtime(s) ? GO_ON : DECLINED;
}
