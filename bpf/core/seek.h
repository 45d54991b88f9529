/*
 * Finding the files of a runtime that is sought: one that a process can use without having it on any stack. The walk
 * would not meet those, so the mappings are gone through whenever the process has mapped more code.
 */
#pragma once

#include "mappings.h"

#define SIGHTINGS 2048
#define MOST_AREAS_SOUGHT 4096
/* Until user space has met such a file, one sample in so many looks, which has the process's files announced. */
#define SAMPLES_PER_LOOK 32
/* After a search, a process is left alone for so many times as long as that took. */
#define SEARCH_REST 100

/* Only a hint, so CPUs share it without a lock. */
struct sighting {
	__u64 space;
	__u64 address; /* in the code of the file that was found, or zero */
	__u64 version; /* of the mappings and the known files, as of the last search */
	__u64 due;
};

/* Direct-mapped, by address space. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SIGHTINGS);
	__type(key, __u32);
	__type(value, struct sighting);
} sightings SEC(".maps");

INLINE int has_sought(struct scratch *s) { return s->space.present & s->control.sought; }

/* Looks at the area at s->copy.cursor, and moves down unless it is the one. */
GLOBAL int seek_in_area(struct scratch *s)
{
	if (!s)
		return 1;
	if (find_area(s, s->copy.cursor) && AREA(s, vm_file))
		describe_area(s, IN_AREA);
	s->mapping.size = 0;
	if (has_sought(s) || !s->tree.span.first)
		return 1;
	s->copy.cursor = s->tree.span.first - 1;
	return 0;
}
LOOP_BODY(seek_in_area)

/* Tries the area in which a sought file was last seen, and goes through all areas if that fails and a search is due. */
GLOBAL int seek_instances(struct scratch *s)
{
	if (!s)
		return 0;
	__u32 index = s->space.id % SIGHTINGS, present = s->space.present;
	struct sighting *last = bpf_map_lookup_elem(&sightings, &index);
	if (!last)
		return 0;
	if (last->space != s->space.id) {
		*last = (struct sighting){s->space.id};
		/* A process that is soon gone is not worth a look on the off chance. */
		if (!s->control.sought)
			return 0;
	}
	if ((s->copy.cursor = last->address))
		seek_in_area(s);
	__u64 version = bpf_get_current_task_btf()->mm->exec_vm + ((__u64)s->control.sought_files << 40);
	if (!has_sought(s) && (last->address || last->version != version)) {
		__u64 start = bpf_ktime_get_boot_ns();
		if (start >= last->due) {
			s->copy.cursor = -1;
			LOOP(seek_in_area, MOST_AREAS_SOUGHT, s);
			last->address = has_sought(s) ? s->copy.cursor : 0;
			last->version = version;
			last->due = start + SEARCH_REST * (bpf_ktime_get_boot_ns() - start);
		}
	}
	/* The other runtimes are left for a walk to meet. */
	s->space.present = present | has_sought(s);
	return 0;
}

INLINE void seek(struct scratch *s)
{
	if (s->control.sought ? !has_sought(s) : s->control.claims % SAMPLES_PER_LOOK == 0)
		seek_instances(s);
}
