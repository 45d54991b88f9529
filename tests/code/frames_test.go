package code

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

var (
	shapes      = ";repeat" + within("shapes", "realigned", "aligned", "varying", "leaf")
	largeFrames = []string{"of_4_mb", "of_1_mb", "of_70_kb", "of_40_kb", "leaf"}
)

func TestCompiledFrames(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"gcc":    {"gcc", "-falign-functions=1", "-fno-toplevel-reorder"},
		"probed": {"gcc", "-fstack-clash-protection", "-fcf-protection", "-fstack-protector-all"},
		"clang":  {"clang-16"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := libc{compiler: flags}.build(t, "frames.c")
			record(t, program, "ends_in_call").requireChain(t, glibc.toMain+";ends_in_call;spin_and_exit;spin").requireWalkedInKernel(t)
			record(t, program, "shapes").requireChain(t, glibc.toMain+shapes).requireSeen(t, "leaf").requireWalkedInKernel(t)
			record(t, program, "of_4_mb").requireChain(t, glibc.toMain+";repeat"+within(largeFrames...)).
				requireSeen(t, "of_1_mb").requireWalkedInKernel(t)
		})
	}
}

func TestCompiledFramesWithoutCFI(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"gcc":            {"gcc"},
		"frame pointers": {"gcc", "-fno-omit-frame-pointer"},
		"clang":          {"clang-16"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := libc{compiler: flags}.build(t, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "frames.c")
			record(t, program, "ends_in_call").requireChain(t, glibc.toMain+";ends_in_call;spin_and_exit;spin")
			record(t, program, "shapes").requireChain(t, glibc.toMain+shapes).requireSeen(t, "leaf")
			record(t, program, "of_1_mb").requireChain(t, glibc.toMain+";repeat"+within(largeFrames[1:]...)).requireSeen(t, "leaf")
		})
	}
}

func TestThroughLibraries(t *testing.T) {
	forEach(t, []libc{glibc, staticGlibc, musl, staticMusl}, func(t *testing.T, l libc) {
		program := l.build(t, "frames.c")
		t.Run("qsort", func(t *testing.T) {
			sorting := record(t, program, "sorts").requireChain(t, l.toMain+";repeat(;sorts"+anyFrames+")?")
			sorting.Matching(";compare").RequireShare(t, exactShare, `;sorts;\w*qsort\w*`+anyFrames+`;compare(;leaf)?(;[^;]+_\[k\])*$`)
		})
		t.Run("vDSO", func(t *testing.T) {
			record(t, program, "reads_clock").requireChain(t, l.toMain+";repeat"+within("reads_clock", `\w*clock_gettime(@plt)?`, inVDSO)).
				requireSeen(t, inVDSO)
		})
		t.Run("vfork", func(t *testing.T) {
			record(t, program, "forks").requireChain(t, "("+l.toMain+";forks"+anyFrames+`|ret_from_fork\w*_\[k\])`).
				requireSeen(t, `forks;(\w*vfork|`+inMusl+`);[^;]+_\[k\]`)
		})
		t.Run("longjmp", func(t *testing.T) {
			record(t, program, "jumps").requireChain(t, l.toMain+";repeat(;jumps"+anyFrames+")?").requireSeen(t, "jumps;throws;leaf")
		})
	})
}

const inVDSO = `(__vdso_\w+|\[?vdso\]?\+0x[0-9a-f]+)(;\[?vdso\]?\+0x[0-9a-f]+)*`

// The unwinder overwrites its own return address before it leaves for a handler, and those samples are marked.
func TestExceptions(t *testing.T) {
	t.Parallel()
	profile := record(t, testkit.Build(t, "program", "g++", "-O2", "testdata/exceptions.cc"))
	profile.RequireComplete(t, 0.9)
	profile.Folded = profile.Without(`\[incomplete`)
	profile.requireChain(t, glibc.toMain+";repeat(;shop::catches"+anyFrames+")?").
		requireSeen(t, `shop::catches;shop::cleans_up;shop::throws;__cxa_throw;_Unwind_RaiseException`)
}

func TestAssembly(t *testing.T) {
	t.Parallel()
	program := glibc.build(t, "assembly.c", "assembly.S")
	for _, c := range []struct {
		name     string
		chain    []string
		inKernel bool
	}{
		{"CFA in each saved register", []string{"in_rbx", "in_r12", "in_r13", "in_r14", "in_r15", "clobbers", "leaf"}, false},
		{"CFA in each scratch register", []string{"in_scratch_registers"}, true},
		{"CFA in a scratch register across a call", []string{"in_rax", "helper"}, true},
		{"CFA in memory", []string{"in_memory", "leaf"}, true},
		{"CFA by a general expression", []string{"by_expression", "leaf"}, false},
		{"CFA on another stack", []string{"on_own_stack", "leaf"}, true},
		{"CFA wrongly below rsp", []string{"two_epilogues"}, false},
		{"no CFI", []string{"bare", "bare_leaf"}, false},
		{"no CFI and a frame that varies", []string{"bare_with_rbp", "bare", "bare_leaf"}, false},
		{"no CFI and stale return addresses", []string{"decoys", "bare_leaf"}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			profile := record(t, program, c.chain[0]).requireChain(t, glibc.toMain+";repeat"+within(c.chain...))
			if profile.requireSeen(t, c.chain[len(c.chain)-1]); c.inKernel {
				profile.requireWalkedInKernel(t)
			}
		})
	}
}

func TestSignalHandlers(t *testing.T) {
	forEach(t, []libc{glibc, musl, staticMusl}, func(t *testing.T, l libc) {
		program := l.build(t, "signals.c")
		signal := ";interrupted;" + l.trampoline
		nested, last := signal+";outer_handler"+signal+";spinning_handler;spin", ";"+l.trampoline+";last_handler;spin_and_exit;spin"
		for name, chain := range map[string]string{
			"plain":             signal + ";spinning_handler;spin",
			"nested":            nested,
			"on_heap":           nested,
			"on_higher_stack":   nested,
			"disarmed":          nested,
			"first_instruction": ";faults_at_entry" + last,
			"calls_null":        ";0x0" + last,
			"storm":             within("interrupted", l.trampoline, "brief_handler", "leaf"),
		} {
			// Only the kernel's walk finds the stack under a disarmed one, and in musl it has to learn the way first.
			if name == "disarmed" && l.name != glibc.name {
				continue
			}
			t.Run(name, func(t *testing.T) {
				profile := record(t, program, name).requireChain(t, l.toMain+";"+name+chain)
				if l.name == glibc.name && name != "calls_null" {
					profile.requireWalkedInKernel(t)
				}
			})
		}
	})
}

func TestFirstFrames(t *testing.T) {
	forEach(t, []libc{glibc, musl, staticMusl}, func(t *testing.T, l libc) {
		program := l.build(t, "threads.c")
		record(t, program, "threaded").requireChain(t, l.toThread+";in_thread;spin")
		record(t, program, "cloned").requireChain(t, l.toClone+";in_child;spin")
		if l.name == glibc.name {
			record(t, program, "cloned_by_hand").requireChain(t, "raw_clone;in_child;spin")
			record(t, program, "coroutine").requireChain(t, "(__start_context|"+inGlibc+");spin")
		}
	})
}

func TestNoLibc(t *testing.T) {
	t.Parallel()
	for _, tables := range []string{"-fasynchronous-unwind-tables", "-fno-asynchronous-unwind-tables"} {
		record(t, glibc.build(t, "-nostdlib", "-static", "-fno-stack-protector", tables, "nolibc.c")).requireChain(t, "_start;spin")
	}
}

func Test32BitProcessIsCountedAndMarked(t *testing.T) {
	t.Parallel()
	record(t, glibc.build(t, "-m32", "narrow.c")).requireChain(t, `\[incomplete: 32-bit process\]`)
}

func TestRemappedText(t *testing.T) {
	t.Parallel()
	for _, linker := range []string{"bfd", "lld"} {
		program := glibc.build(t, append(linkWith(t, linker), "remapped.c", buildLibrary(t, linkWith(t, linker)...))...)
		record(t, program, "library_text").requireChain(t, glibc.toMain+";library_text;calls_back;moved;spin")
		padded := buildLibrary(t, append(linkWith(t, linker), "-falign-functions=16384")...)
		record(t, glibc.build(t, "remapped.c", padded), "library_text").requireChain(t, glibc.toMain+";library_text;calls_back;moved;spin")
		record(t, program, "one_page").requireChain(t, glibc.toMain+";one_page;moved;spin")
		record(t, program, "all_text").requireChain(t, glibc.toMain+";all_text;moved;spin")
	}
}
