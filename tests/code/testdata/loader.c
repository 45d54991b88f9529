/* Loads each library in turn, counts under its calls_back, and unloads it. */
#include <dlfcn.h>

#include "work.h"

FRAME void count(void)
{
	count_to(60000000);
}

FRAME int load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		return 1;
	((void (*)(void (*)(void)))dlsym(library, "calls_back"))(count);
	return dlclose(library);
}

FRAME int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (load(argv[i]))
			return 1;
	return 0;
}
