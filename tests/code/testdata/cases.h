/* A main that runs the function which its argument names. */
#pragma once

#include <string.h>

#include "work.h"

struct named {
	const char *name;
	void (*function)(void);
	int repeated;
};

#define ONCE(function) {#function, function, 0}
#define REPEATED(function) {#function, function, 1}

#define MAIN(...) \
	static const struct named cases[] = {__VA_ARGS__, {0}}; \
	FRAME int main(int argc, char **argv) \
	{ \
		const struct named *c = cases; \
		while (c->name && (argc < 2 || strcmp(c->name, argv[1]))) \
			c++; \
		if (!c->name) \
			return 2; \
		if (c->repeated) \
			repeat(c->function); \
		else \
			c->function(); \
		return 0; \
	}
