/* Which cgroup a task is in. */
#pragma once

#include "files.h"

#define MAX_CGROUP_HIERARCHIES 32
#define ROOT_CGROUP_ID 1
#define SYSTEMD_NAME 0x646d6574737973ull /* "systemd" */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup_root {
	char name[64];
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

/* A css_set has one of these for its cgroup in each hierarchy. */
struct cgrp_cset_link {
	struct cgroup *cgrp;
	struct list_head cgrp_link;
};

struct css_set {
	struct cgroup *dfl_cgrp;
	struct list_head cgrp_links;
};

#pragma clang attribute pop

/*
 * Returns the id of a task's cgroup in systemd's v1 hierarchy, with the top bit set, or where that is unused its id in
 * the v2 hierarchy. Under v1 the second is the root's for every task. collector/cgroups.go turns either into a path.
 */
GLOBAL __u64 cgroup_of(__u64 task)
{
	struct css_set *set = BPF_CORE_READ((struct task_struct *)task, cgroups);
	struct list_head *head = (void *)set + bpf_core_field_offset(struct css_set, cgrp_links), *entry = head;
#pragma nounroll
	for (int i = 0; i < MAX_CGROUP_HIERARCHIES && (entry = BPF_CORE_READ(entry, next)) != head; i++) {
		struct cgrp_cset_link *link = (void *)entry - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);
		__u64 name = 0, id;
		BPF_CORE_READ_INTO(&name, cgroup, root, name);
		if (name == SYSTEMD_NAME && (id = BPF_CORE_READ(cgroup, kn, id)) > ROOT_CGROUP_ID)
			return id | 1ull << 63;
	}
	return BPF_CORE_READ(set, dfl_cgrp, kn, id);
}
