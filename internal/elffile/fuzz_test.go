package elffile

import (
	"bytes"
	"debug/elf"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// smallLibrary returns a library of a few kB, with a build id, a run path and compressed sections.
func smallLibrary(t testing.TB, compression string) []byte {
	source := testkit.TempFile(t, "library.c", "struct { long a, b, c, d, e, f, g, h; } s; long f(void) { return s.a; }")
	path := testkit.Build(t, "library.so", "gcc", "-g", "-shared", "-fPIC", "-nostdlib", source,
		"-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,--build-id=0x5eed,--enable-new-dtags,-rpath,/opt/shop,--no-as-needed", "-lm", "-lc")
	testkit.Run(t, "objcopy", "--compress-debug-sections="+compression, path)
	library, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return library
}

func TestWhatTheLoaderReadsNeedsNoSections(t *testing.T) {
	library := smallLibrary(t, "zlib")
	const sectionHeaders = 0x28
	copy(library[sectionHeaders:], "\xff\xff\xff\xff")
	file, err := Open(bytes.NewReader(library), int64(len(library)))
	if err != nil {
		t.Fatal(err)
	}
	got := append(append(file.DynamicStrings(elf.DT_NEEDED), file.DynamicStrings(elf.DT_RUNPATH)...), file.BuildID())
	if want := []string{"libm.so.6", "libc.so.6", "/opt/shop", "5eed"}; len(file.Sections) > 0 || !slices.Equal(got, want) {
		t.Errorf("got %q and %d sections, want %q and none", got, len(file.Sections), want)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(smallLibrary(f, "zlib"))
	f.Add(smallLibrary(f, "zstd"))
	f.Fuzz(func(t *testing.T, contents []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		file, err := Open(bytes.NewReader(contents), int64(len(contents)))
		if err != nil {
			return
		}
		file.BuildID()
		file.GoBuildID()
		if symbol, found := file.Exports().Find("s"); found {
			file.Relocated(symbol.Value, symbol.Size)
		}
		_ = slices.Collect(file.DynamicSymbolsWithin(1 << 20))
		file.DynamicStrings(elf.DT_NEEDED)
		if data, err := file.SectionData(".debug_info"); err == nil {
			if paged := file.Paged(".debug_info").Read(0, uint64(len(data))); len(paged) == len(data) && !bytes.Equal(paged, data) {
				t.Error("the section differs when it is read in pages")
			}
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4*maxZstdWindow {
			t.Errorf("%d bytes made us allocate %d", len(contents), after.TotalAlloc-before.TotalAlloc)
		}
	})
}
