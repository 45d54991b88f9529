// A library that replaces operator new, for a program that has none.
#include <cstdlib>

static int calls;

__attribute__((noinline)) void *operator new(size_t size)
{
	calls++;
	return malloc(size);
}

extern "C" int run()
{
	free(operator new(8));
	return calls;
}
