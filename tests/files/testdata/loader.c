/*
 * loader archive|anonymous|memfd FILE OFFSET OFFSET [stay]
 *
 * Loads the ELF files at two offsets of a file, and calls their entry points in turn. It maps them from the file, or
 * copies them as UPX does: all to anonymous memory, or the code to a memfd.
 */
#define _GNU_SOURCE
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "work.h"

typedef void entry(void (*)(void));

static entry *load(const char *way, int file, long start)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	char *base = mmap(0, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
	if (pread(file, &header, sizeof header, start) != sizeof header)
		err(1, "header");
	for (int i = 0; i < header.e_phnum; i++) {
		if (pread(file, &segment, sizeof segment, start + header.e_phoff + i * sizeof segment) < 0 || segment.p_type != PT_LOAD)
			continue;
		long before = segment.p_offset % 4096, size = before + segment.p_filesz, offset = start + segment.p_offset - before;
		int rights = PROT_READ | (segment.p_flags & PF_X ? PROT_EXEC : 0) | (segment.p_flags & PF_W ? PROT_WRITE : 0), from = file;
		char *place = base + segment.p_vaddr - before;
		if (strcmp(way, "archive")) {
			if (mprotect(place, size, PROT_READ | PROT_WRITE) || pread(file, place, size, offset) != size || mprotect(place, size, rights))
				err(1, "copy");
			if (strcmp(way, "memfd") || !(rights & PROT_EXEC))
				continue;
			from = memfd_create("packer", 0), offset = 0;
			if (write(from, place, size) != size)
				err(1, "memfd");
		}
		if (mmap(place, size, rights, MAP_FIXED | MAP_PRIVATE, from, offset) == MAP_FAILED)
			err(1, "map");
	}
	return (entry *)(base + header.e_entry);
}

int main(int count, char **words)
{
	int file = open(words[2], O_RDONLY);
	entry *first = load(words[1], file, atol(words[3])), *second = load(words[1], file, atol(words[4]));
	for (stay = count > 5; time_left();)
		second(spin), first(spin);
	return 0;
}
