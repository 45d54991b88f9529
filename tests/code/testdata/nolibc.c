/* A program with no C library, whose first frame is an ordinary function. */
#include "work.h"

FRAME void _start(void)
{
	enum { SYS_EXIT = 60 };
	spin();
	system_call(SYS_EXIT, 0, 0, 0);
}
