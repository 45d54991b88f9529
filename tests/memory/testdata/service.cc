// A service with a slow leak beside heavy churn, and the mishaps that a recording must not make worse.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION extern "C" __attribute__((noinline))

static void *volatile kept;

FUNCTION void churn(int i) { free(kept = malloc(100 + i % 1800)); }
FUNCTION void leak() { kept = malloc(1000); }
FUNCTION void in_parent() { kept = malloc(1 << 20); }
FUNCTION void in_child() { kept = malloc(2 << 20); }

static void serve(int requests)
{
	for (int i = 0; i < requests; i++) {
		churn(i);
		if (i % 50 == 0)
			leak();
	}
}

__attribute__((noipa)) long halve(long n)
{
	if (n % 2)
		throw n;
	return n / 2;
}

int main(int argc, char **argv)
{
	std::string mode = argv[1];
	if (mode == "serve") {
		serve(atoi(argv[2]));
	} else if (mode == "paced") {
		// Slow enough for the sampler to keep its interval, which it raises past a sample in 200 microseconds.
		for (int left = atoi(argv[2]); left > 0; left -= 10000) {
			serve(10000);
			usleep(16000);
		}
	} else if (mode == "lines") {
		// Answers each line of its input, and runs a shell at the end.
		for (char line[16]; puts("ready"), fflush(stdout), fgets(line, sizeof(line), stdin);)
			serve(5000);
		return system("echo done");
	} else if (mode == "fork") {
		in_parent();
		if (fork() == 0) {
			free(kept);
			in_child();
			execl(argv[0], argv[0], "serve", "0", nullptr);
		}
		wait(nullptr);
	} else if (mode == "hoard") {
		for (int i = 0; i < 150000; i++)
			kept = malloc(1);
	} else if (mode == "throw") {
		for (long n = 0; n < 100; n++)
			try {
				halve(n);
			} catch (long) {
			}
		try {
			kept = new char[size_t(argc) << 60];
		} catch (std::bad_alloc &) {
			puts("caught");
		}
	}
}
