/* Giving each mapped file an id, and telling user space of a new one. */
#pragma once

#include "filter.h"

#define MAX_FILES 16384
#define MAX_PATH_ELEMENTS 128
/* Ids from here on are user space's to give. */
#define KERNEL_FILE_IDS (1 << 27)
#define BTRFS_MAGIC 0x9123683e
#define BCACHEFS_MAGIC 0xca451a4e

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block___kind {
	unsigned long s_magic;
};

struct inode___generation {
	__u32 i_generation;
};

#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_FILES);
	__type(key, struct file_key);
	__type(value, struct file_state);
} files SEC(".maps");

__u32 files_announced;

INLINE void read_file_key(struct file *file, struct file_key *key)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct inode___before_6_11 *older = (void *)inode;
	struct inode___before_6_7 *oldest = (void *)inode;
	key->inode = BPF_CORE_READ(inode, i_ino);
	key->size = BPF_CORE_READ(inode, i_size);
	struct super_block *system = BPF_CORE_READ(inode, i_sb);
	key->device = BPF_CORE_READ(system, s_dev);
	/* Subvolumes share a device and number their inodes alike. User space holds the inode open, and so in its place. */
	__u64 kind = BPF_CORE_READ((struct super_block___kind *)system, s_magic);
	if (kind == BTRFS_MAGIC || kind == BCACHEFS_MAGIC)
		key->instance = mix((__u64)inode, BPF_CORE_READ((struct inode___generation *)inode, i_generation)) | 1;
	if (bpf_core_field_exists(inode->i_mtime_sec)) {
		key->modified_seconds = BPF_CORE_READ(inode, i_mtime_sec);
		key->modified_nanoseconds = BPF_CORE_READ(inode, i_mtime_nsec);
	} else if (bpf_core_field_exists(older->__i_mtime)) {
		key->modified_seconds = BPF_CORE_READ(older, __i_mtime.tv_sec);
		key->modified_nanoseconds = BPF_CORE_READ(older, __i_mtime.tv_nsec);
	} else {
		key->modified_seconds = BPF_CORE_READ(oldest, i_mtime.tv_sec);
		key->modified_nanoseconds = BPF_CORE_READ(oldest, i_mtime.tv_nsec);
	}
}

struct key_question {
	__u64 address;
	struct file_key key;
};

static long read_key_of_area(struct task_struct *task, struct vm_area_struct *area, struct file_key *key)
{
	read_file_key(BPF_CORE_READ(area, vm_file), key);
	return 0;
}

/* Tells user space the key of a file that it has mapped itself. */
SEC("syscall")
int key_of_mapping(struct key_question *question)
{
	struct file_key key = {};
	int failed = bpf_find_vma(bpf_get_current_task_btf(), question->address, read_key_of_area, &key, 0);
	question->key = key;
	return failed;
}

/* Adds one element to the path, or crosses one mount point. Returns whether the climb is over. */
INLINE int climb_path(struct scratch *s)
{
	struct dentry *dentry = s->path.dentry;
	struct vfsmount *visible = s->path.mount;
	if (dentry == s->path.root_dentry && visible == s->path.root_mount)
		s->path.size_in_root = s->path.size;
	if (dentry == BPF_CORE_READ(visible, mnt_root)) {
		__u64 offset = bpf_core_field_offset(struct mount, mnt);
		struct mount *mount = (void *)visible - offset, *parent = BPF_CORE_READ(mount, mnt_parent);
		s->path.dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		s->path.mount = (void *)parent + offset;
		return parent == mount;
	}
	__u64 size = s->path.size;
	if (size >= PATH_BYTES)
		return 1;
	long added = bpf_probe_read_kernel_str(s->path.text + size, NAME_MAX, BPF_CORE_READ(dentry, d_name.name));
	if (added <= 0 || size + added > PATH_BYTES)
		return 1;
	s->path.size = size + added;
	s->path.dentry = BPF_CORE_READ(dentry, d_parent);
	return s->path.dentry == dentry;
}
LOOP_BODY(climb_path)

/* A file on an overlay is mapped through the file beneath it, whose mount is in no namespace. */
INLINE struct path *visible_path(struct file *file)
{
	struct path *path = __builtin_preserve_access_index(&file->f_path);
	if (!bpf_core_field_exists(struct backing_file, user_path))
		return path;
	/*
	 * FMODE_BACKING has had two values, so the mount must bear it out: an overlay's private ones have no parent. Nor has
	 * that of a memfd, which may have another flag of the same value, but a memfd is in no directory either.
	 */
	struct dentry *dentry = BPF_CORE_READ(path, dentry);
	if (BPF_CORE_READ(dentry, d_parent) == dentry)
		return path;
	struct mount *mount = (void *)BPF_CORE_READ(path, mnt) - bpf_core_field_offset(struct mount, mnt);
	if (BPF_CORE_READ(mount, mnt_parent) != mount || !(BPF_CORE_READ(file, f_mode) & FMODE_BACKING_EITHER))
		return path;
	return (void *)file + bpf_core_field_offset(struct backing_file, user_path);
}

INLINE void read_path(struct scratch *s, struct file *file)
{
	struct task_struct *task = subject(s);
	struct path *path = visible_path(file);
	s->path.dentry = BPF_CORE_READ(path, dentry);
	s->path.mount = BPF_CORE_READ(path, mnt);
	s->path.root_dentry = BPF_CORE_READ(task, fs, root.dentry);
	s->path.root_mount = BPF_CORE_READ(task, fs, root.mnt);
	s->path.size = s->path.size_in_root = 0;
	LOOP(climb_path, MAX_PATH_ELEMENTS, s);
}

/* The record is reserved before the map holds the id, so it reaches user space before any frame with that id. */
INLINE void announce_file(struct scratch *s, struct file_key *key, __u64 file, __u64 start, __u64 end)
{
	read_path(s, (void *)file);
	__u32 tid = s->who.other_tid ?: tid_of(s, bpf_get_current_task_btf());
	struct file_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	if (!record)
		return;
	struct file_state state = {.id = __sync_fetch_and_add(&files_announced, 1) % (KERNEL_FILE_IDS - 1) + 1};
	if (bpf_map_update_elem(&files, key, &state, BPF_NOEXIST)) {
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
		return;
	}
	record->header.kind = RECORD_FILE;
	record->key = *key;
	record->start = start;
	record->end = end;
	record->root = mix((__u64)s->path.root_mount * GOLDEN, (__u64)s->path.root_dentry);
	record->id = state.id;
	record->pid = s->who.pid;
	record->tid = tid;
	record->path_size = s->path.size;
	record->size_in_root = s->path.size_in_root;
	bpf_probe_read_kernel(record->path, PATH_BYTES, s->path.text);
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

/* The state of a file that is mapped from start to end, or of the vDSO if file is null. Null if there is no room. */
INLINE struct file_state *state_of_key(struct scratch *s, struct file_key *key, __u64 file, __u64 start, __u64 end)
{
	struct file_state *state = bpf_map_lookup_elem(&files, key);
	if (state || !file)
		return state;
	announce_file(s, key, file, start, end);
	return bpf_map_lookup_elem(&files, key);
}

INLINE struct file_state *state_of_file(struct scratch *s, __u64 file, __u64 start, __u64 end)
{
	struct file_key key = {};
	read_file_key((void *)file, &key);
	return state_of_key(s, &key, file, start, end);
}

INLINE __u64 executable_of(struct scratch *s)
{
	struct task_struct *task = subject(s);
	return (__u64)BPF_CORE_READ(task, mm, exe_file);
}
