/* Thread-local variables of the current thread. runtimes/local_x86.go does the same. */
#pragma once

#include "../memory.h"
#include "thread.h"

/*
 * A program's variable lies at an offset from the thread pointer. A library's lies in a block that glibc's vector leads
 * to, by the number that the loader has put at module_slot.
 */
INLINE __u64 thread_local_word(__u64 module_slot, __s64 offset)
{
	__u64 block = thread_pointer();
	if (module_slot)
		block = user_word(user_word(block + 8) + 16 * user_word(module_slot));
	return user_word(block + offset);
}
