/*
 * GHC Haskell. Its walk needs nothing from user space, and so is whole from a program's first instruction. It is always
 * loaded, so its names need not begin with haskell_.
 */
#pragma once

#include "../../core/hooks.h"
#include "allocations.h"
#include "frames.h"
#include "handover.h"

INLINE int haskell_hook(struct scratch *s, enum hook hook)
{
	switch (hook) {
	case HOOK_BEGIN:
		s->haskell.nested = s->haskell.previous_call = s->haskell.label = 0;
		s->at.site = s->hit.code ?: s->at.site;
		try_known_haskell(s);
		return DECLINED;
	case HOOK_ENTER:
		return is_under_stg_run(s) ? enter_haskell(s, s->at.site + s->mapping.bias) : DECLINED;
	case HOOK_STEP:
		return step_haskell(s);
	case HOOK_LABEL:
		if (s->haskell.label)
			haskell_add_label(s);
		return DECLINED;
	case HOOK_COPY:
		copy_haskell_stacks(s);
		return DECLINED;
	case HOOK_WEIGH:
		return haskell_weigh(s);
	default:
		return DECLINED;
	}
}
