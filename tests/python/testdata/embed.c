/* Runs a script through libpython: embed SCRIPT ARG... */
#include <Python.h>

__attribute__((noinline)) static int run_script(int argc, char **argv) { return Py_BytesMain(argc, argv) + 0 * argc; }

int main(int argc, char **argv)
{
	volatile int status = run_script(argc, argv);
	return status;
}
