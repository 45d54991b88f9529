package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/unwindtables"
)

func init() { benchmarks["tables"] = benchTables }

// benchTables compiles a real large library beside readelf, and then shows how the cost grows with the rows.
func benchTables(s *session) {
	library := strings.TrimSpace(string(must(exec.Command("gcc", "-print-file-name=libLLVM-16.so.1").Output())))
	s.compare("readelf -wFN on libLLVM-16", "ms", "compiling its table",
		func() float64 { return 1000 * run(exec.Command("readelf", "-wFN", library)).cpu.Seconds() },
		func() float64 { return 1000 * compileTable(library).cpu.Seconds() })
	fmt.Printf("  libLLVM-16: %v\n", compileTable(library))

	small, large := s.manyRows(300_000), s.manyRows(3_000_000)
	s.compare("compiling 3 million rows", "ms", "300,000 rows",
		func() float64 { return 1000 * compileTable(large).cpu.Seconds() },
		func() float64 { return 1000 * compileTable(small).cpu.Seconds() })
	fmt.Printf("  3 million rows: %v\n", compileTable(large))
}

// manyRows builds a library of functions with ten rows each.
func (s *session) manyRows(rows int) string {
	source := s.path(fmt.Sprintf("rows%d.s", rows))
	check(os.WriteFile(source, fmt.Appendf(nil, `.rept %d
.cfi_startproc
.rept 4
push %%rax; .cfi_adjust_cfa_offset 8
.endr
sub $1000, %%rsp; .cfi_adjust_cfa_offset 1000
.skip 20, 0x90
add $1008, %%rsp; .cfi_adjust_cfa_offset -1008
.rept 3
pop %%rax; .cfi_adjust_cfa_offset -8
.endr
ret
.cfi_endproc
.endr
`, rows/10), 0o600))
	return s.build(fmt.Sprintf("rows%d.so", rows), "gcc", "-shared", "-nostdlib", source)
}

type compilation struct {
	cpu             time.Duration
	size, allocated uint64
}

func (c compilation) String() string {
	return fmt.Sprintf("a table of %d bytes, with %d bytes allocated in all", c.size, c.allocated)
}

// compileTable opens a file and compiles its table.
func compileTable(path string) compilation {
	var before, after runtime.MemStats
	var start, end syscall.Rusage
	runtime.GC()
	runtime.ReadMemStats(&before)
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &start))
	file := must(os.Open(path))
	table := must(must(unwindtables.Open(file, must(file.Stat()).Size())).Compile())
	check(file.Close())
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &end))
	runtime.ReadMemStats(&after)
	cpu := end.Utime.Nano() + end.Stime.Nano() - start.Utime.Nano() - start.Stime.Nano()
	return compilation{time.Duration(cpu), uint64(len(table.Bytes())), after.TotalAlloc - before.TotalAlloc}
}
