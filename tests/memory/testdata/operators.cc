// As family.c, for operator new.
#include <cstdio>
#include <new>

struct Plain {
	char bytes[512];
};
struct alignas(128) Aligned {
	char bytes[512];
};

static void *volatile kept;

#define WAY(name, take, give) \
	extern "C" __attribute__((noinline)) void name() \
	{ \
		for (int i = 0; i < 8192; i++) { \
			auto block = take; \
			kept = block; \
			if (i % 4) \
				give block; \
		} \
	}

WAY(by_new, new Plain, delete)
WAY(by_array, new char[512], delete[])
WAY(by_aligned, new Aligned, delete)
WAY(by_nothrow, new (std::nothrow) Plain, delete)

int main(int argc, char **)
{
	if (argc > 1) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	by_new(), by_array(), by_aligned(), by_nothrow();
}
