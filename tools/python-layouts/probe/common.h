/* What comes before each probe, which defines layout, the name of its Go type, and the two functions that print it. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <stdio.h>

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define SAY(field, value) printf("%s: %ld,\n", #field, (long)(value))
#define AT(field, type, member) SAY(field, offsetof(type, member))
/* From 3.13 on the interpreter states an offset itself, and the headers say only where. */
#define STATED(field, member) AT(field, _Py_DebugOffsets, member)

static const char *layout;
static void print_fixed(void), print_stated(void);

int main(void)
{
#ifdef Py_GIL_DISABLED
	printf("{minor: %d, freeThreaded: true}: {\n", PY_MINOR_VERSION);
#else
	printf("{minor: %d}: {\n", PY_MINOR_VERSION);
#endif
	printf("fixed: %s{\n", layout);
	print_fixed();
	puts("},");
	if (PY_MINOR_VERSION >= 13) {
		printf("stated: %s{\n", layout);
		print_stated();
		puts("},");
	}
	puts("},");
	return 0;
}
