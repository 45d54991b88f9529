/* A small JIT: burns CPU time in code of its own making, and in C that this code calls. The argument says where the code lies. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#define PAGE 4096
#define INNER 64

/* outer(count, callback) calls inner, which counts down and then calls back. */
static const char outer[] = "\x55\x48\x89\xe5"		/* push rbp; mov rbp, rsp */
			    "\x48\x83\xec\x20"		/* sub rsp, 32 */
			    "\xe8\x33\x00\x00\x00"	/* call inner */
			    "\xc9\xc3";			/* leave; ret */
static const char inner[] = "\x55\x48\x89\xe5"		/* push rbp; mov rbp, rsp */
			    "\x48\xff\xcf\x75\xfb"	/* 1: dec rdi; jnz 1b */
			    "\xff\xd6\x5d\xc3";		/* call rsi; pop rbp; ret */

static const char bare[] = "\x48\xff\xcf\x75\xfb\xc3";	/* 1: dec rdi; jnz 1b; ret */

static volatile long sink;

OWN_FRAME static void called_back(void)
{
	for (int i = 0; i < 300000; i++)
		sink++;
}

OWN_FRAME static void enter(void (*code)(long, void (*)(void)))
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
		code(1000000, called_back);
}

/* Neighbours with different protections are not merged. */
static void map_many(int count)
{
	for (int i = 0; i < count; i++)
		mmap(NULL, PAGE, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Moves a file's time of change on, as a JIT's writes do. */
static void keep_touching(int fd)
{
	if (fork())
		return;
	prctl(PR_SET_NAME, "writer");
	for (prctl(PR_SET_PDEATHSIG, SIGKILL);; usleep(20))
		futimens(fd, NULL);
}

static char *place(const char *where, const char *code)
{
	if (!strcmp(where, "memfd") || !strcmp(where, "file")) {
		int fd = where[0] == 'm' ? memfd_create("jit", 0) : open("/tmp/jit-1.dump", O_RDWR | O_CREAT, 0600);
		if (where[0] == 'm')
			keep_touching(fd);
		return write(fd, code, PAGE) == PAGE ? mmap(NULL, PAGE, PROT_READ | PROT_EXEC, where[0] == 'm' ? MAP_SHARED : MAP_PRIVATE, fd, 0) : NULL;
	}
	int crowd = strcmp(where, "crowded") ? 0 : 30000;
	map_many(crowd);
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, (where[0] == 's' ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
	map_many(crowd);
	mprotect(memcpy(page, code, PAGE), PAGE, PROT_READ | PROT_EXEC);
	return page;
}

static void write_map(long page)
{
	char path[64];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	fprintf(map, "%lx %x replaced\n", page, PAGE);
	fprintf(map, "%lx %x jit outer\n", page, INNER);
	fprintf(map, "%#lx %#x jit inner\n", page + INNER, INNER);
	fclose(map);
}

/* The map is written last, as the JVM writes its own. */
int main(int argc, char **argv)
{
	char code[PAGE] = {0};
	memcpy(code, outer, sizeof outer);
	memcpy(code + INNER, inner, sizeof inner);
	if (!strcmp(argv[1], "bare"))
		memcpy(code, bare, sizeof bare);
	char *page = place(argv[argc - 1], code);
	enter((void *)page);
	write_map((long)page);
	return 0;
}
