/*
 * From an address to its mapping, by reading the kernel's own tree (lib/maple_tree.c). So no mapping is ever stale,
 * and nothing has to follow mmap, munmap or exec. bpf_find_vma cannot serve: it works once per interrupt.
 */
#pragma once

#include "files.h"
#include "known.h"

#define MAPLE_MAX_HEIGHT 12
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3
#define VM_READ 0x1
#define VM_WRITE 0x2
#define VM_SHARED 0x8
#define ELF_MAGIC 0x464c457f

enum lookup { FOUND, NOT_CODE, NO_ROOM };

/* Narrows s->tree.span, which the node in s->tree.node covers, to that of the node's slots which holds the address. */
GLOBAL int pick_slot(struct scratch *s, __u64 address, __u64 type)
{
	if (!s)
		return 0;
	/* A node is its parent, then the last address of each slot but the last, then the slots. */
	__u64 first_slot = type == MAPLE_WITH_GAPS ? bpf_core_field_offset(struct maple_arange_64, slot) / 8
						   : bpf_core_field_offset(struct maple_range_64, slot) / 8;
	__u64 i = 0;
#pragma nounroll
	for (; i + 1 < first_slot && i < MAPLE_NODE_WORDS / 2; i++) {
		__u64 pivot = s->tree.node[1 + i];
		if (!pivot && i)
			break;
		if (address <= pivot) {
			s->tree.span.last = pivot;
			break;
		}
		s->tree.span.first = pivot + 1;
	}
	s->tree.span.entry = s->tree.node[(first_slot + i) % MAPLE_NODE_WORDS];
	return 0;
}

/* Sets s->tree.span to the area or gap around an address, and returns whether it is an area, now copied to s->tree.area. */
GLOBAL int find_area(struct scratch *s, __u64 address)
{
	if (!s)
		return 0;
	struct task_struct *task = subject(s);
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	if (!s->tree.leaf.entry || address < s->tree.leaf.first || address > s->tree.leaf.last) {
		s->tree.leaf.entry = 0;
		s->tree.span = (struct span){0, -1, (__u64)BPF_CORE_READ(mm, mm_mt.ma_root)};
#pragma nounroll
		for (int height = 0;; height++) {
			/* The low byte of a pointer to a node holds its type. */
			__u64 type = s->tree.span.entry >> 3 & 15;
			if (height == MAPLE_MAX_HEIGHT ||
			    bpf_probe_read_kernel(s->tree.node, sizeof(s->tree.node), (void *)(s->tree.span.entry & ~255ULL)))
				return 0;
			if (type == MAPLE_LEAF)
				break;
			pick_slot(s, address, type);
		}
		s->tree.leaf = s->tree.span;
	}
	s->tree.span = s->tree.leaf;
	pick_slot(s, address, MAPLE_LEAF);
	if (!read_area(s, s->tree.span.entry))
		return 0;
	/* No lock is held, so what the tree gave must bear it out. */
	return AREA(s, vm_mm) == (__u64)mm && AREA(s, vm_start) <= address && address < AREA(s, vm_end);
}

/* What is known of the code that describe_area is to describe. */
enum origin {
	IN_AREA,        /* it is s->tree.area */
	OUT_OF_LIBRARY, /* it is s->mapping, which was moved out of the library of which s->tree.area is the part just below */
	UNPACKED,       /* it is s->mapping, and the process seems to have laid out an ELF file there by itself */
};

/* Gives s->mapping, which starts at an offset of a file, its frames and its table. */
INLINE void place_mapping(struct scratch *s, struct file_key *key, struct file_state *state, __u64 offset, __u64 remapped)
{
	__u64 flags = state->flags;
	if (remapped) {
		offset += state->text_offset & ~(PAGE_BYTES - 1);
	} else if (offset >= state->loaded_end && !(flags & (FILE_NOT_ELF | FILE_LOST))) {
		/* The code is not that of an ELF file at the start. A hand-over makes user space look for another. */
		key->part = offset / PAGE_BYTES + 1;
		struct file_state *part = bpf_map_lookup_elem(&files, key);
		flags = 0;
		if (part) {
			state = part;
			flags = part->flags;
			offset = part->text_offset;
		}
	}
	if (flags & FILE_NOT_ELF)
		return;
	s->mapping.bias = ((__u64)state->id << 32) + offset - s->mapping.start;
	s->mapping.first_line = state->first_line;
	s->mapping.slab = state->slab;
	s->mapping.flags = flags | remapped;
}

/* Sets s->mapping. Anonymous code in the place of a file's was moved there, to get huge pages. */
GLOBAL int describe_area(struct scratch *s, enum origin origin)
{
	if (!s || (origin == IN_AREA && !(AREA(s, vm_flags) & VM_EXEC)))
		return NOT_CODE;
	__u64 file = AREA(s, vm_file), offset = AREA(s, vm_pgoff) * PAGE_BYTES, remapped = 0;
	if (origin == IN_AREA)
		s->mapping = (struct mapping){AREA(s, vm_start), AREA(s, vm_end) - AREA(s, vm_start),
					      FRAME_OF_KIND(FRAME_ADDRESS), .flags = FILE_NOT_ELF};
	/* Only a JIT runs code from a file that it can write through a mapping, and each write would give that a new key. */
	if (origin == IN_AREA && AREA(s, vm_flags) & VM_SHARED)
		return FOUND;
	__u64 start = s->mapping.start;
	offset += start - AREA(s, vm_start);
	if (origin == UNPACKED) {
		file = executable_of(s);
		offset = 0;
	} else if (!(AREA(s, vm_flags) & VM_EXEC)) {
		offset = 0;
		remapped = FILE_REMAPPED;
	} else if (!file) {
		struct mm_struct *mm = (void *)AREA(s, vm_mm);
		__u64 text = BPF_CORE_READ(mm, start_code);
		offset = 0;
		if (AREA(s, vm_end) > text && start < BPF_CORE_READ(mm, end_code)) {
			file = executable_of(s);
			offset = start - (text & -PAGE_BYTES);
			remapped = FILE_REMAPPED;
		} else if (start != (__u64)BPF_CORE_READ(mm, context.vdso)) {
			return FOUND;
		}
	}
	if ((offset + s->mapping.size) >> 32)
		return FOUND;
	struct file_key key = {};
	if (origin == UNPACKED) {
		struct task_struct *task = subject(s);
		key.instance = BPF_CORE_READ(task, mm, context.ctx_id);
		key.inode = s->mapping.start;
		key.size = s->mapping.size;
		key.in_memory = 1;
	} else if (file) {
		read_file_key((void *)file, &key);
	}
	struct file_state *state = state_of_key(s, &key, file, AREA(s, vm_start), AREA(s, vm_end));
	if (!state)
		return NO_ROOM;
	place_mapping(s, &key, state, offset, remapped);
	if (s->mapping.flags & FILE_HAS_RUNTIME)
		note_instance(s);
	return FOUND;
}

INLINE int has_elf_magic(__u64 address)
{
	__u32 magic;
	return !bpf_probe_read_user(&magic, sizeof(magic), (void *)address) && magic == ELF_MAGIC;
}

/* Whether anonymous code, or the area just below it if that is in s->tree.area, starts with an ELF header. */
GLOBAL int seems_unpacked(struct scratch *s, int has_below)
{
	if (!s)
		return 0;
	has_below = has_below && !AREA(s, vm_file) && !(AREA(s, vm_flags) & VM_EXEC);
	/* Another process's memory cannot be read. A JIT compiler seldom has constants below its code. */
	if (s->who.other_task)
		return has_below && (AREA(s, vm_flags) & (VM_READ | VM_WRITE)) == VM_READ;
	return has_elf_magic(s->mapping.start) || (has_below && has_elf_magic(AREA(s, vm_start)));
}

/* Sets s->mapping for what find_area has found, and keeps s->tree.span. It is inlined, since Linux 6.1 allows no deeper calls. */
INLINE int describe_code(struct scratch *s)
{
	int result = describe_area(s, IN_AREA);
	if (result != FOUND || AREA(s, vm_file) || !(s->mapping.flags & FILE_NOT_ELF))
		return result;
	/* Only code that was moved lies between two areas that one load of a file has made. */
	__u64 above = find_area(s, s->mapping.start + s->mapping.size) ? AREA(s, vm_file) : 0;
	int has_below = find_area(s, s->mapping.start - 1);
	if (above && has_below && AREA(s, vm_file) == above)
		result = describe_area(s, OUT_OF_LIBRARY);
	else if (seems_unpacked(s, has_below))
		result = describe_area(s, UNPACKED);
	s->tree.span.first = s->mapping.start;
	s->tree.span.last = s->mapping.start + s->mapping.size - 1;
	return result;
}

INLINE int look_mapping_up(struct scratch *s, __u64 address)
{
	if (!find_area(s, address))
		return NOT_CODE;
	__u64 area = s->tree.span.entry, print = area_print(s);
	int result = describe_code(s);
	if (result != FOUND)
		return result;
	if (!(s->mapping.flags & (FILE_HAS_TABLE | FILE_NOT_ELF)))
		s->mappings.owner = 0; /* its table may have come by the next sample */
	else if (print)
		memorise_mapping(s, address, area, print);
	return FOUND;
}

/* Sets s->mapping to the executable mapping that holds an address. */
GLOBAL int find_mapping(struct scratch *s, __u64 address)
{
	if (!s)
		return NOT_CODE;
	if (address - s->mapping.start < s->mapping.size)
		return FOUND;
#pragma nounroll
	for (__u32 i = 0; i < CACHED_MAPPINGS && i < s->mappings.added; i++) {
		if (address - s->mappings.recent[i].start < s->mappings.recent[i].size) {
			s->mapping = s->mappings.recent[i];
			return FOUND;
		}
	}
	int result = areas_have_stamps() && recall_mapping(s, address) ? FOUND : look_mapping_up(s, address);
	if (result != FOUND) {
		s->mapping.size = 0;
		return result;
	}
	s->mappings.recent[s->mappings.added++ % CACHED_MAPPINGS] = s->mapping;
	return FOUND;
}

/* Keeps the mappings of the slot's last walk only if the address space is the same and has not been locked since. */
INLINE void refresh_mappings(struct scratch *s, struct mm_struct *mm)
{
	struct mm_struct___before_6_14 *older = (void *)mm;
	__u64 owner = mm->context.ctx_id;
	__u32 version = s->control.claims;
	if (bpf_core_field_exists(mm->mm_lock_seq))
		version = mm->mm_lock_seq.sequence;
	else if (bpf_core_field_exists(older->mm_lock_seq))
		version = older->mm_lock_seq;
	if (owner == s->mappings.owner && version == s->mappings.version && s->epoch == s->mappings.epoch)
		return;
	s->mappings.owner = owner;
	s->mappings.version = version;
	s->mappings.epoch = s->epoch;
	s->mappings.added = 0;
	s->space.id = owner;
	s->space.present = s->space.is_recalled = 0;
	s->mapping.size = 0;
	s->tree.leaf.entry = 0;
}
