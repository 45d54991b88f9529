package symbolize

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/stack"
)

type oracleFrame struct {
	FunctionName, FileName  string
	Line, Column, StartLine int
}

func askLLVM(t *testing.T, path string, locations []*stack.Location) (answers [][]oracleFrame) {
	var input bytes.Buffer
	for _, location := range locations {
		fmt.Fprintf(&input, "%#x\n", location.Address)
	}
	cmd := testkit.Command(t, "llvm-symbolizer-16", "--output-style=JSON", "--no-demangle", "--no-debuginfod", "--obj", path)
	cmd.Stdin = &input
	for decoder := json.NewDecoder(bytes.NewReader(must(cmd.Output()))); decoder.More(); {
		var answer struct{ Symbol []oracleFrame }
		check(t, decoder.Decode(&answer))
		answers = append(answers, answer.Symbol)
	}
	if len(answers) != len(locations) {
		t.Fatalf("llvm-symbolizer gave %d answers for %d addresses", len(answers), len(locations))
	}
	return answers
}

// requireAgreement compares every frame's name, file, line, column and line of definition with llvm-symbolizer's.
func requireAgreement(t *testing.T, path string, count, fewestInlined int) {
	t.Helper()
	file := open(t, path, Options{})
	offsets := everyOffset(file)
	random := rand.New(rand.NewPCG(1, 2))
	random.Shuffle(len(offsets), func(i, j int) { offsets[i], offsets[j] = offsets[j], offsets[i] })
	locations := file.LocateAll(offsets[:min(count, len(offsets))])
	inlined, differing := 0, 0
	for i, theirs := range askLLVM(t, path, locations) {
		ours := locations[i]
		// llvm-symbolizer gives padding to the function before it, and we give it to none.
		if theirs[0].Line == 0 && len(theirs) == 1 || ours.FunctionEnd == 0 {
			continue
		}
		if len(theirs) > 1 {
			inlined++
		}
		if !agree(ours, theirs, file) {
			if differing++; differing <= 5 {
				t.Errorf("at %#x:\n ours %+v\n llvm %+v", ours.Address, ours.Lines, theirs)
			}
		}
	}
	if differing > 0 || inlined < fewestInlined {
		t.Errorf("%d of %d addresses differ; %d are in inlined code, want at least %d", differing, len(locations), inlined, fewestInlined)
	}
}

func agree(ours *stack.Location, theirs []oracleFrame, file *File) bool {
	if len(ours.Lines) != len(theirs) {
		return false
	}
	for i, line := range ours.Lines {
		frame := theirs[i]
		// llvm-symbolizer repeats a relative directory of compilation, and does not qualify names.
		sameName := line.SystemName == frame.FunctionName || strings.HasSuffix(line.Function, "::"+frame.FunctionName) ||
			i == len(theirs)-1 && slices.Contains(aliasesAt(file, ours.FunctionStart), Demangle(frame.FunctionName))
		if !sameName || !strings.HasSuffix(path.Clean(frame.FileName), line.File) || line.File == "" ||
			line.Line != frame.Line || line.Column != frame.Column || line.StartLine != frame.StartLine && frame.StartLine != 0 {
			return false
		}
	}
	return true
}

func aliasesAt(file *File, start uint64) (names []string) {
	table := file.index.tables[0]
	for i := table.after(start) - 1; i >= 0 && table.at(i).start == start; i-- {
		names = append(names, Demangle(table.alias(table.at(i).record).name))
	}
	return names
}

func libraryPath(t testing.TB, name string) string {
	path, _ := testkit.Run(t, "gcc", "-print-file-name="+name)
	return must(filepath.EvalSymlinks(strings.TrimSpace(path)))
}

func libraryWithDebugFile(t testing.TB, name string) string {
	path := libraryPath(t, name)
	if open(t, path, Options{}).DebugFile() == nil {
		testkit.Skip(t, "the debug file of %s is not installed", name)
	}
	return path
}

func TestSystemLibrariesAgreeWithLLVM(t *testing.T) {
	for _, name := range []string{"libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2"} {
		t.Run(name, func(t *testing.T) { requireAgreement(t, libraryWithDebugFile(t, name), 5000, 200) })
	}
	t.Run("libtsan", func(t *testing.T) { requireAgreement(t, libraryPath(t, "libtsan.so"), 5000, 1000) })
}

func TestCompilersAndFormats(t *testing.T) {
	const gcc, clang = "g++ -O2 shop.cc tax.cc -o shop ", "clang++-16 -O2 shop.cc tax.cc -o shop "
	const gccObjects = "g++ -O2 -c shop.cc tax.cc "
	for name, script := range map[string]string{
		"gcc, DWARF 4, gold, not PIE": gcc + "-gdwarf-4 -fuse-ld=gold -no-pie -ffunction-sections -Wl,--gc-sections",
		"gcc, LTO, 64-bit DWARF":      gcc + "-g -gdwarf64 -flto",
		"gcc, split DWARF 5, types":   gccObjects + "-g -gsplit-dwarf -fdebug-types-section -gz; g++ shop.o tax.o -o shop",
		"gcc, split DWARF 4, package": gccObjects + "-gdwarf-4 -gsplit-dwarf; g++ shop.o tax.o -o shop; dwp -o shop.dwp *.dwo; rm *.dwo",
		"clang, lld, no aranges":      clang + "-g -fuse-ld=lld -ffunction-sections -Wl,--gc-sections",
		"clang, split, package":       "clang++-16 -O2 -c shop.cc tax.cc -g -gsplit-dwarf; g++ shop.o tax.o -o shop; llvm-dwp-16 -o shop.dwp *.dwo; rm *.dwo",
		"gcc and clang, mold":         "clang++-16 -O2 -c -gdwarf-4 shop.cc; g++ -O2 -g shop.o tax.cc -fuse-ld=mold -o shop",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := filepath.Join(workshop(t, script), "shop")
			requireMarks(t, open(t, program, Options{}), "shop.cc")
			requireAgreement(t, program, 20000, 50)
		})
	}
}

func TestRust(t *testing.T) {
	// The standard library keeps the mangling that it was built with, so one of these has both kinds.
	for _, flags := range []string{"", "-C symbol-mangling-version=v0"} {
		program := filepath.Join(workshop(t, "rustc -O -g mill.rs "+flags), "mill")
		file := open(t, program, Options{})
		requireMarks(t, file, "mill.rs")
		requireAgreement(t, program, 5000, 1000)
		requireDemangled(t, 0, program)
		mangled := regexp.MustCompile(`^_[RZ]|::h[0-9a-f]{16}|\$(LT|u20)\$|\.llvm\.`)
		for _, symbol := range symbolsOf(program) {
			if name := chain(locateAddress(file, symbol.Value)); mangled.MatchString(name) {
				t.Errorf("%s is left as %s", symbol.Name, name)
			}
		}
	}
}

// We read Go's own table, and llvm-symbolizer reads the DWARF.
func TestGoAgreesWithLLVM(t *testing.T) {
	requireAgreement(t, testkit.Build(t, "cgo", "go", "testdata/cgo.go"), 5000, 500)
}

func TestGo(t *testing.T) {
	directory := workshop(t, "go build -ldflags='-linkmode=external -w' -o full cgo.go; strip -o stripped full")
	stripped := open(t, filepath.Join(directory, "stripped"), Options{})
	requireMarks(t, stripped, "cgo.go")
	symbols := symbolsOf(filepath.Join(directory, "full"))
	if location := locateAddress(stripped, symbols["main.run"].Value); location.Kind != stack.Go {
		t.Errorf("main.run has kind %v", location.Kind)
	}
	if location := locateAddress(stripped, symbols["in_c"].Value); location.Kind != stack.Native || len(location.Lines) > 0 {
		t.Errorf("stripped C code is %+v", location)
	}
	if name := chain(locateAddress(open(t, filepath.Join(directory, "full"), Options{}), symbols["in_c"].Value)); name != "in_c" {
		t.Errorf("in_c is named %s", name)
	}
}

// requireDemangled compares the names of a file's functions with those that binutils gives, but for blanks.
func requireDemangled(t *testing.T, fewest int, nmArgs ...string) {
	t.Helper()
	listing, _ := testkit.Run(t, "nm", append(nmArgs, "--without-symbol-versions")...)
	var mangled []string
	for _, match := range regexp.MustCompile(`(?m) [tTW] (_Z[^TG]\S+)$`).FindAllStringSubmatch(listing, -1) {
		mangled = append(mangled, match[1])
	}
	cmd := testkit.Command(t, "c++filt", "--no-params", "--no-verbose")
	cmd.Stdin = strings.NewReader(strings.Join(mangled, "\n"))
	theirs := strings.Fields(regexp.MustCompile(` |\[abi:\w+\]`).ReplaceAllString(string(must(cmd.Output())), ""))
	if len(mangled) < fewest || len(theirs) != len(mangled) {
		t.Fatalf("c++filt gave %d names for %d", len(theirs), len(mangled))
	}
	for i, name := range mangled {
		if ours := Demangle(name); strings.ReplaceAll(ours, " ", "") != theirs[i] {
			t.Errorf("%s is %s, want %s", name, ours, theirs[i])
		}
	}
}

func TestDemangleAgreesWithBinutils(t *testing.T) {
	requireDemangled(t, 3000, "-D", libraryPath(t, "libstdc++.so"))
}
