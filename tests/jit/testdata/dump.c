/* A JIT whose code uses rbp for data, and that writes its names, lines and unwind information to a jitdump file. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* code(count) counts down. Its size is a multiple of 8, so its .eh_frame would follow it at once. */
static const char code[24] = "\x55\x53\x53"	      /* push rbp; push rbx; push rbx */
			     "\x31\xed"		      /* xor ebp, ebp */
			     "\x48\xff\xcf\x75\xfb"   /* 1: dec rdi; jnz 1b */
			     "\x5b\x5b\x5d\xc3";      /* pop rbx; pop rbx; pop rbp; ret */
static const char frames[64] = "\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1\0\0" /* a CIE */
			       "\x20\0\0\0\x1c\0\0\0\xc8\xff\xff\xff\x0e\0\0\0\0"	      /* an FDE for the 14 bytes, 56 back */
			       "\x41\x0e\x10\x86\2\x42\x0e\x20\x49\x0e\x10\x41\x0e\x08";

static int file;

static void record(uint32_t kind, const uint64_t *words, size_t count, const void *rest, size_t size)
{
	uint32_t head[4] = {kind, sizeof head + 8 * count + size};
	if (write(file, head, sizeof head) < 0 || write(file, words, 8 * count) < 0 || write(file, rest, size) < 0)
		_exit(1);
}

__attribute__((noinline)) static void enter(void (*run)(long))
{
	for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end;)
		run(1000000);
}

int main(int argc, char **argv)
{
	char path[4096];
	snprintf(path, sizeof path, "%s/jit-%d.dump", argv[1], getpid());
	file = open(path, O_RDWR | O_CREAT, 0600);
	uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
	if (write(file, header, sizeof header) < 0 || mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED)
		return 1;
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t start = (uint64_t)memcpy(page, code, sizeof code);
	char named[16 + sizeof code] = "count down";
	memcpy(named + sizeof "count down", code, sizeof code);
	record(2, (uint64_t[]){start, 1, start, 7}, 4, "count.jit", sizeof "count.jit");
	record(4, (uint64_t[]){sizeof frames, 0, 0}, 3, frames, sizeof frames);
	record(0, (uint64_t[]){getpid(), start, start, sizeof code, 1}, 5, named, sizeof named);
	enter(page);
	return 0;
}
