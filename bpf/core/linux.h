/* The fields of the kernel's structures that we read. Their offsets are found at load time. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_KTHREAD 0x00200000
#define VM_EXEC 0x4
#define VM_GROWSDOWN 0x100
#define USER_32_BIT_CS 0x23
#define FMODE_BACKING_EITHER (1 << 24 | 1 << 25)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block {
	__u32 s_dev;
};

struct timespec64 {
	__s64 tv_sec;
	long tv_nsec;
};

struct inode {
	struct super_block *i_sb;
	unsigned long i_ino;
	long long i_size;
	__s64 i_mtime_sec;
	__u32 i_mtime_nsec;
};

struct inode___before_6_11 {
	struct timespec64 __i_mtime;
};

struct inode___before_6_7 {
	struct timespec64 i_mtime;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	unsigned int f_mode;
	struct inode *f_inode;
	struct path f_path;
};

struct backing_file {
	struct path user_path;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	unsigned int vm_lock_seq;
	struct mm_struct *vm_mm;
	struct file *vm_file;
};

struct maple_tree {
	void *ma_root;
};

struct maple_range_64 {
	void *slot[1];
};

struct maple_arange_64 {
	void *slot[1];
};

typedef struct {
	__u64 ctx_id;
	void *vdso;
} mm_context_t;

struct seqcount {
	unsigned int sequence;
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct mm_struct {
	struct maple_tree mm_mt;
	struct seqcount mm_lock_seq;
	unsigned long start_code, end_code, start_stack, exec_vm;
	mm_context_t context;
	struct file *exe_file;
	struct uprobes_state uprobes_state;
};

struct mm_struct___before_6_14 {
	int mm_lock_seq;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct fs_struct {
	struct path root;
};

struct thread_struct {
	unsigned long fsbase;
};

struct return_instance {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	unsigned long vaddr, xol_vaddr;
	struct uprobe *active_uprobe;
	struct return_instance *return_instances;
};

struct task_struct {
	unsigned int flags, __state;
	int pid, tgid, exit_state;
	void *stack;
	struct mm_struct *mm;
	struct task_struct *group_leader, *real_parent;
	struct pid *thread_pid;
	__u64 start_time, self_exec_id;
	char comm[16];
	struct fs_struct *fs;
	struct css_set *cgroups;
	unsigned long sas_ss_sp, sas_ss_size;
	struct uprobe_task *utask;
	struct thread_struct thread;
};

#pragma clang attribute pop
