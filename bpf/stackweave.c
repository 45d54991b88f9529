//go:build ignore

/*
 * The one BPF object. User space loads only the programs that a recording needs. It first sets the variables that are
 * volatile const, and sizes the ring and the maps that are declared with one entry but need more.
 *
 * core/sample.h has the way of a sample, and core/scratch.h the slot, which every function calls s.
 */
#include "core/allocations.h"
#include "core/context.h"
#include "core/events.h"
#include "core/offcpu.h"
#include "core/sample.h"
#include "core/sleepers.h"
#include "core/wakers.h"
#include "runtime/hooks_gen.h"

/* Types that only the ring buffer carries would otherwise be missing from the BTF that Go's are generated from. */
const struct {
	enum frame_limit frame_limit;
	enum link_limit link_limit;
	enum frame_kind frame_kind;
	struct runtime_file runtime_file;
	enum outcome outcome;
	enum special_stack special_stack;
	enum file_flag file_flag;
	enum record_kind record_kind;
	enum tally_limit tally_limit;
	struct owner_record owner;
	struct tally_record tally;
	struct file_record file;
	struct registers_record registers;
	struct code_part code_part;
	enum special_register special_register;
	struct return_record pending_return;
	enum sleep_flag sleep_flag;
	struct hit_record hit;
	struct wake_record wake;
	enum waker_kind waker_kind;
	struct split_record split;
} *shared_types;

char LICENSE[] SEC("license") = "Dual MIT/GPL";
