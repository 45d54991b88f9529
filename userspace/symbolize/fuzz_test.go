package symbolize

import (
	"bytes"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
)

// smallFiles returns libraries of a few kB, in each format that has a parser of its own.
func smallFiles(t testing.TB) (files [][]byte) {
	directory := workshop(t, `small="-O2 -fPIC -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16"
		echo 'namespace { struct T { int f(int n) { return n*n+g(); } int g(); }; int T::g() { return *(volatile int*)8; } } int h(int n) { return T().f(n); }' > tiny.cc
		gcc $small -g library.c -o 1.so; clang++-16 $small -g -ffunction-sections tiny.cc -o 2.so; g++ $small -gdwarf-4 tiny.cc -o 3.so
		objcopy --compress-debug-sections=zlib 1.so 4.so; objcopy --compress-debug-sections=zstd 3.so 5.so; llvm-objcopy-16 --strip-sections 1.so 6.so
		xz -k 3.so; objcopy -S --add-section .gnu_debugdata=3.so.xz 3.so 7.so`)
	for _, path := range must(filepath.Glob(directory + "/*.so")) {
		files = append(files, must(os.ReadFile(path)))
	}
	return files
}

// survive looks up addresses throughout an image, and checks what any answer must obey.
func survive(t *testing.T, image []byte) {
	const maxAllocated = 256 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	file, err := Open(bytes.NewReader(image), int64(len(image)), "/nowhere/file", Options{})
	if err != nil {
		return
	}
	defer file.Close()
	var offsets []uint64
	for offset := 0; offset < min(len(image), 2500); offset += 11 {
		offsets = append(offsets, uint64(offset))
	}
	for _, location := range file.LocateAll(offsets) {
		if location.FunctionEnd > location.FunctionStart && (location.Address < location.FunctionStart || location.Address >= location.FunctionEnd) {
			t.Errorf("%+v lies outside its function", location)
		}
	}
	check(t, file.fault)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > maxAllocated {
		t.Errorf("%d bytes made us allocate %d", len(image), after.TotalAlloc-before.TotalAlloc)
	}
}

func FuzzELF(f *testing.F) {
	for _, image := range smallFiles(f) {
		f.Add(image)
	}
	f.Fuzz(survive)
}

// FuzzDWARF keeps the headers sound, so that every change lands in DWARF.
func FuzzDWARF(f *testing.F) {
	files := smallFiles(f)[:3]
	dwarfOf := func(image []byte) []byte {
		sections := slices.DeleteFunc(must(elf.NewFile(bytes.NewReader(image))).Sections, func(s *elf.Section) bool { return !strings.HasPrefix(s.Name, ".debug_") })
		last := sections[len(sections)-1]
		return image[sections[0].Offset : last.Offset+last.FileSize]
	}
	for i, image := range files {
		f.Add(uint8(i), slices.Clone(dwarfOf(image)))
	}
	f.Fuzz(func(t *testing.T, which uint8, dwarf []byte) {
		image := slices.Clone(files[int(which)%len(files)])
		copy(dwarfOf(image), dwarf)
		survive(t, image)
	})
}

func FuzzDemangle(f *testing.F) {
	for _, name := range []string{"_ZZ4workiENKUlvE_clEv", "_ZNSt6vectorIiSaIiEE12emplace_backIJiEEERiDpOT_", "_RINvCs1234_4mill5grindmEB2_", "_ZN4mill5grind17h0123456789abcdefE"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if got := Demangle(name); len(got) > max(len(name), 1<<maxDemangledBits) {
			t.Errorf("%d bytes became %d", len(name), len(got))
		}
	})
}

func TestDamagedFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, sound := range smallFiles(t) {
		for range 150 {
			image := slices.Clone(sound)
			for range 1 + random.IntN(20) {
				image[random.IntN(len(image))] = []byte{0, 0xff, 0x7f, byte(random.Uint32())}[random.IntN(4)]
			}
			survive(t, image)
			survive(t, sound[:random.IntN(len(sound))])
		}
	}
}

func TestCompressionBombCostsOnlyItsLines(t *testing.T) {
	directory := workshop(t, buildFull+`; head -c 30000000 /dev/zero > zeros
		objcopy --update-section .debug_info=zeros full large; objcopy --compress-debug-sections=zstd large bomb
		{ echo; cat zeros zeros; } | xz -0 > zeros.xz; objcopy -S --add-section .gnu_debugdata=zeros.xz full mini`)
	for _, name := range []string{"bomb", "mini"} {
		file := open(t, filepath.Join(directory, name), Options{})
		location := locateAddress(file, symbolsOf(filepath.Join(directory, "full"))["exported"].Value)
		if chain(location) != "exported" || location.Lines[0].Line != 0 || file.Memory() > 1<<20 {
			t.Errorf("%s: got %+v, holding %d bytes", name, location, file.Memory())
		}
	}
}

func TestXZOfVeryManyBlocksIsRefused(t *testing.T) {
	directory := workshop(t, fmt.Sprintf("for n in %d %d; do head -c $n /dev/zero | xz -0 -T1 --block-size=1 > $n; done", 10, maxXZBlocks+1))
	for blocks, want := range map[int]int{10: 10, maxXZBlocks + 1: 0} {
		if image, err := unpackXZ(must(os.ReadFile(filepath.Join(directory, fmt.Sprint(blocks))))); len(image) != want {
			t.Errorf("%d blocks give %d bytes and %v", blocks, len(image), err)
		}
	}
}

func TestEntriesThatShareAHugeName(t *testing.T) {
	path := filepath.Join(workshop(t, "gcc -shared -nostdlib -Wl,-z,noseparate-code,-z,noexecstack amplify.s -o amplify"), "amplify")
	if depth := locateAddress(open(t, path, Options{}), symbolsOf(path)["code"].Value).Depth(); depth != 1001 {
		t.Fatalf("the first address has %d frames", depth)
	}
	survive(t, must(os.ReadFile(path)))
}

func TestFileThatShrinks(t *testing.T) {
	path := filepath.Join(workshop(t, buildFull), "full")
	file := open(t, path, Options{})
	offsets := everyOffset(file)
	file.LocateAll(offsets[:1])
	check(t, os.Truncate(path, 0))
	if _, err := elffile.Open(file.binary.Reader, file.binary.Size); err == nil {
		t.Error("the empty file was opened")
	}
	for _, location := range file.LocateAll(offsets) {
		if location.Object.Path != path {
			t.Fatalf("got %+v", location)
		}
	}
}
