/* Calls into library.c, and has code in two sections that a linker can put apart. */
#include "cases.h"

void empty(void), calls_back(void (*)(void));

FRAME __attribute__((section("far_text"))) void far(void)
{
	calls_back(leaf);
}

FRAME void near(void)
{
	far();
}

FRAME void through_plt(void)
{
	for (int i = 0; i < 20; i++)
		empty();
}

MAIN(REPEATED(near), REPEATED(through_plt))
