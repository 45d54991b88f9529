package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
)

func init() { benchmarks["symbolize"] = benchSymbolize }

// benchSymbolize names random addresses in a generated library, or in the file that $SYMBOLIZE_FILE names.
func benchSymbolize(s *session) {
	const count = 100_000
	library := os.Getenv("SYMBOLIZE_FILE")
	if library == "" {
		library = s.largeLibrary()
	}
	locate := s.buildGo("locate", "./tools/bench/testdata/locate")

	file := must(elf.Open(library))
	defer func() { _ = file.Close() }()
	var addresses strings.Builder
	text, random := file.Section(".text"), rand.New(rand.NewPCG(1, 1))
	for range count {
		fmt.Fprintf(&addresses, "%#x\n", text.Addr+random.Uint64N(text.Size))
	}
	var times, peaks [2][]float64
	var frames [2]lineCounter
	for range s.runs {
		for side, cmd := range []*exec.Cmd{exec.Command(locate, library), exec.Command("llvm-symbolizer-16", "--no-debuginfod", "--obj", library)} {
			frames[side] = 0
			cmd.Stdin, cmd.Stdout = strings.NewReader(addresses.String()), &frames[side]
			used := run(cmd)
			times[side], peaks[side] = append(times[side], used.cpu.Seconds()), append(peaks[side], float64(used.peakBytes)/megabyte)
		}
	}
	fmt.Printf("  %d addresses in %d MB of DWARF: %d frames, llvm-symbolizer %d\n", count, dwarfSize(file)/megabyte, (frames[0]-count)/2, (frames[1]-count)/2)
	printRatio("CPU time", "s", "llvm-symbolizer", times[0], times[1])
	printRatio("peak memory", "MB", "llvm-symbolizer", peaks[0], peaks[1])
}

// largeLibrary links renamed copies of one unit, which takes seconds where compiling as much would take an hour.
func (s *session) largeLibrary() string {
	const wanted = 130e6
	unit := s.build("unit.o", "g++", "-O2", "-g", "-fPIC", "-c", "tools/bench/testdata/templates.cc")
	file := must(elf.Open(unit))
	defer func() { _ = file.Close() }()
	var renames bytes.Buffer
	args := []string{"-shared", "-fuse-ld=lld"}
	// The linker merges the copies' strings, so those do not count.
	for i := range int(wanted / (dwarfSize(file) - file.Section(".debug_str").Size)) {
		renames.Reset()
		for _, symbol := range must(file.Symbols()) {
			if strings.HasPrefix(symbol.Name, "_Z") && symbol.Section != elf.SHN_UNDEF && elf.ST_TYPE(symbol.Info) != elf.STT_SECTION {
				fmt.Fprintf(&renames, "%s %[1]s.llvm.%d\n", symbol.Name, i)
			}
		}
		check(os.WriteFile(s.path("renames"), renames.Bytes(), 0o600))
		object := s.path(fmt.Sprintf("copy%d.o", i))
		run(exec.Command("llvm-objcopy-16", "--redefine-syms", s.path("renames"), unit, object))
		args = append(args, object)
	}
	return s.build("large.so", "clang++-16", args...)
}

func dwarfSize(file *elf.File) (size uint64) {
	for _, section := range file.Sections {
		if strings.HasPrefix(section.Name, ".debug_") {
			size += section.Size
		}
	}
	return size
}

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte("\n")))
	return len(text), nil
}
