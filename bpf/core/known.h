/*
 * The mappings that walks have met in this epoch, for all CPUs. Finding one in the tree and looking its file up takes some
 * thirty cache misses, and telling that its area is unchanged takes one: from Linux 6.4 on, whatever makes, changes or
 * removes an area stamps it with the address space's lock count (vma_start_write).
 */
#pragma once

#include "instances.h"

#define AREA_FIELD(type, s, field) (*(type *)((void *)(s)->tree.area + bpf_core_field_offset(struct vm_area_struct, field)))
#define AREA(s, field) AREA_FIELD(__u64, s, field)
#define KNOWN_SPACES 256
#define KNOWN_MAPPINGS 16

/* CPUs share entries without a lock. The check mixes all the rest with the area's print, so a torn entry is a miss. */
struct known_mapping {
	__u32 tag;     /* stands for the address space and the epoch */
	__u32 runtime; /* one more than that of the file, or zero */
	__u64 area;    /* its address in the kernel */
	struct mapping mapping;
	__u64 instance_bias;
	__u64 check;
};

/* Direct-mapped, by address space. The flag has the entries aligned to cache lines. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, KNOWN_SPACES);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, KNOWN_MAPPINGS * sizeof(struct known_mapping));
} known_mappings SEC(".maps");

INLINE int areas_have_stamps(void) { return bpf_core_field_exists(struct vm_area_struct, vm_lock_seq); }

/* Copies the struct vm_area_struct at an address to s->tree.area. */
INLINE int read_area(struct scratch *s, __u64 address)
{
	__u64 size = bpf_core_type_size(struct vm_area_struct);
	return address && !bpf_probe_read_kernel(s->tree.area, size < sizeof(s->tree.area) ? size : sizeof(s->tree.area), (void *)address);
}

INLINE __u64 space_print(struct scratch *s) { return mix(s->space.id * GOLDEN, s->epoch); }

/* Stands for s->tree.area as it is now. It is zero if the area has been locked since the walk began, and may be half changed. */
INLINE __u64 area_print(struct scratch *s)
{
	if (!areas_have_stamps())
		return 0;
	__u32 stamp = AREA_FIELD(__u32, s, vm_lock_seq);
	return (__s32)(stamp - s->mappings.version) < 0 ? mix(mix(mix(space_print(s), AREA(s, vm_mm)), AREA(s, vm_start)), stamp) : 0;
}

INLINE __u64 check_of(struct known_mapping *known, __u64 print)
{
#pragma unroll
	for (int i = 0; i < __builtin_offsetof(struct known_mapping, check) / 8; i++)
		print = mix(print, ((__u64 *)known)[i]);
	return print;
}

/* Returns the entry that has an address, or else the one that is to get it. Those in use come first. */
INLINE struct known_mapping *known_entry(struct scratch *s, __u64 address)
{
	__u32 index = s->space.id % KNOWN_SPACES, tag = space_print(s);
	struct known_mapping *all = bpf_map_lookup_elem(&known_mappings, &index);
	if (!all)
		return 0;
#pragma nounroll
	for (struct known_mapping *known = all; known < all + KNOWN_MAPPINGS; known++)
		if (known->tag != tag || address - known->mapping.start < known->mapping.size)
			return known;
	return all + s->control.claims % KNOWN_MAPPINGS;
}

/* Sets s->mapping, and notes its runtime, if the mapping of an address is known and still holds. */
GLOBAL int recall_mapping(struct scratch *s, __u64 address)
{
	struct known_mapping *shared = s ? known_entry(s, address) : 0;
	if (!shared || shared->tag != (__u32)space_print(s))
		return 0;
	struct known_mapping known = *shared;
	asm volatile("" : : "r"(&known) : "memory");
	if (address - known.mapping.start >= known.mapping.size || !read_area(s, known.area) || known.check != check_of(&known, area_print(s)))
		return 0;
	s->mapping = known.mapping;
	if (known.runtime)
		set_instance(s, known.runtime - 1, known.instance_bias);
	return 1;
}

/* Keeps s->mapping, which was made from an area that had this print. */
GLOBAL int memorise_mapping(struct scratch *s, __u64 address, __u64 area, __u64 print)
{
	struct known_mapping *shared = s ? known_entry(s, address) : 0;
	if (!shared)
		return 0;
	struct known_mapping known = {space_print(s), .area = area, .mapping = s->mapping};
#pragma nounroll
	for (__u32 runtime = 0; runtime < RUNTIME_COUNT && s->mapping.flags & FILE_HAS_RUNTIME; runtime++) {
		if (is_present(s, runtime) && s->space.instances[runtime].file == file_of_mapping(s)) {
			known.runtime = runtime + 1;
			known.instance_bias = s->space.instances[runtime].bias;
			break;
		}
	}
	known.check = check_of(&known, print);
	*shared = known;
	return 0;
}
