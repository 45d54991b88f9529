package excerpt

import (
	"bytes"
	"debug/elf"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const program = `#include <stdio.h>
static inline __attribute__((always_inline)) int twice(int n) { return puts("") + n; }
int (*volatile taken)(const char *) = puts;
int main(int count, char **) { return twice(count) + getchar(); }`

const idLength = 32

var someID, otherID = strings.Repeat("a", idLength), strings.Repeat("b", idLength)

func always() bool { return true }

func build(t testing.TB, flags ...string) string {
	return testkit.Build(t, "program", "g++", append(flags, "-O1", testkit.TempFile(t, "program.cc", program))...)
}

func open(t testing.TB, path string) *object.File {
	t.Helper()
	descriptor, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := object.Open(descriptor, path, symbolize.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(file.Close)
	return file
}

func storeIn(directory string, limit int64) *Store {
	return NewStore(func() (*os.Root, error) { return os.OpenRoot(directory) }, limit)
}

// someOffsets has up to so many in each section of code, the stubs included.
func someOffsets(file *object.File, most uint64) (offsets []uint64) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, section := range file.ELF.Sections {
		for i := uint64(0); i < min(most, section.Size) && section.Flags&elf.SHF_EXECINSTR != 0; i++ {
			offsets = append(offsets, section.Offset+random.Uint64N(section.Size))
		}
	}
	return offsets
}

func deferredAt(file *object.File, offsets []uint64) (locations []*stack.Location) {
	for _, offset := range offsets {
		location := file.Symbols.Place(offset)
		location.Object = new(*location.Object)
		location.Object.Excerpt, locations = someID, append(locations, location)
	}
	return locations
}

func binaries(t *testing.T) map[string]string {
	pathOf := func(option string) string {
		path, _ := testkit.Run(t, "g++", option)
		return strings.TrimSpace(path)
	}
	return map[string]string{
		"with DWARF": build(t, "-g"), "stripped": build(t, "-s"), "static": build(t, "-static"), "fixed": build(t, "-no-pie", "-gz", "-g"),
		"libc": pathOf("-print-file-name=libc.so.6"), "libstdc++": pathOf("-print-file-name=libstdc++.so.6"), "cc1plus": pathOf("-print-prog-name=cc1plus"),
	}
}

func TestAnExcerptNamesAsItsBinaryDoes(t *testing.T) {
	t.Parallel()
	for name, path := range binaries(t) {
		t.Run(name, func(t *testing.T) {
			file, store := open(t, path), storeIn(t.TempDir(), 1<<30)
			if store.Add(someID, file, always); !store.Use(someID) {
				t.Fatal("no excerpt was made")
			}
			if name == "cc1plus" && store.Bytes() > file.ELF.Size/4 {
				t.Errorf("it takes %d bytes of the binary's %d", store.Bytes(), file.ELF.Size)
			}
			offsets := someOffsets(file, 2000)
			got, named := deferredAt(file, offsets), 0
			(&Namer{Open: store.Open}).Name(got)
			for i, want := range file.Symbols.LocateAll(offsets) {
				if named += min(1, len(want.Lines)); !reflect.DeepEqual(got[i], want) {
					t.Fatalf("offset %#x is %+v, want %+v", offsets[i], got[i], want)
				}
			}
			if named == 0 {
				t.Error("nothing has a name")
			}
		})
	}
}

func TestNoExcerptWhereNamesNeedMore(t *testing.T) {
	t.Parallel()
	shared, twin := build(t, "-g"), build(t, "-g")
	testkit.Run(t, "dwz", "-m", filepath.Join(t.TempDir(), "common"), shared, twin)
	module := testkit.TempFile(t, "Sum.hs", "module Sum where\ntotal :: [Int] -> Int\ntotal = sum . map (* 2)\n")
	goProgram, _ := testkit.Run(t, "go", "tool", "-n", "compile")
	for name, path := range map[string]string{
		"split DWARF": build(t, "-g", "-gsplit-dwarf"), "dwz": shared, "Go": strings.TrimSpace(goProgram),
		"Haskell": testkit.Build(t, "libsum.so", "ghc", "-O", "-dynamic", "-shared", "-fPIC", "-outputdir", t.TempDir(), module),
	} {
		if contentOf(open(t, path)) != nil {
			t.Errorf("%s: there is an excerpt", name)
		}
	}
}

func TestDamageGivesNoFalseName(t *testing.T) {
	t.Parallel()
	file, directory := open(t, build(t)), t.TempDir()
	store := storeIn(directory, 1<<30)
	store.Add(someID, file, always)
	data, err := os.ReadFile(filepath.Join(directory, someID))
	if err == nil {
		list, _ := standInsOf(file)
		data[bytes.Index(data, list)]++
		err = os.WriteFile(filepath.Join(directory, someID), bytes.ReplaceAll(data, []byte("main\x00"), []byte("pain\x00")), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	var failed []string
	namer := &Namer{Open: store.Open, Failed: func(id string, _ error) { failed = append(failed, id) }}
	locations := deferredAt(file, someOffsets(file, 100))
	namer.StandIn(locations)
	namer.Name(locations)
	if !slices.Equal(failed, []string{someID, someID}) || slices.ContainsFunc(locations, func(l *stack.Location) bool { return !l.IsDeferred() || l.Object.StandIns }) {
		t.Errorf("these failed: %q; or a location has changed", failed)
	}
}

func TestTheStoreKeepsWhatIsNeededWithinItsLimit(t *testing.T) {
	t.Parallel()
	file, directory := open(t, build(t)), t.TempDir()
	list, _ := standInsOf(file)
	size := contentOf(file).storedBytes() + int64(len(list))
	require := func(when string, want ...string) {
		t.Helper()
		entries, _ := os.ReadDir(directory)
		if !slices.EqualFunc(entries, want, func(entry os.DirEntry, id string) bool { return entry.Name() == id }) {
			t.Fatalf("%s there are %v, want %q", when, entries, want)
		}
	}
	storeIn(directory, size*largestShare-largestShare).Add(someID, file, always)
	storeIn(directory, 1<<30).Add(someID, file, func() bool { return false })
	require("of a binary that is too large or has changed,")

	store := storeIn(directory, size*largestShare)
	for _, digit := range "0123456789" {
		store.Add(strings.Repeat(string(digit), idLength), file, always)
	}
	if store.Bytes() > size*largestShare || store.Bytes() < size*(largestShare-1) {
		t.Errorf("%d bytes are stored, with room for %d", store.Bytes(), size*largestShare)
	}
	for range 2 {
		store.Tidy(time.Now().Add(2 * grace))
	}
	require("once no profile needs one,")

	store.Add(someID, file, always)
	store.Add(otherID, file, always)
	if storeIn(directory, size).Use(someID) {
		t.Error("an excerpt stays in use past a lowered limit")
	}
	yesterday := time.Now().Add(-24 * time.Hour)
	for _, id := range []string{someID, otherID} {
		if err := os.Chtimes(filepath.Join(directory, id), yesterday, yesterday); err != nil {
			t.Fatal(err)
		}
	}
	storeIn(directory, size*largestShare).Use(otherID)
	store = storeIn(directory, size*largestShare)
	store.Tidy(yesterday)
	store.Tidy(yesterday.Add(grace))
	require("while a profile from before two restarts is left,", someID, otherID)
	store.Tidy(time.Now())
	require("after it,", otherID)

	if err := os.Remove(filepath.Join(directory, otherID)); err != nil || !store.Use(otherID) {
		t.Fatal("it had gone already", err)
	}
	if store.Tidy(time.Now()); store.Use(otherID) || store.Bytes() != 0 {
		t.Error("a deleted excerpt is still used")
	}
}

func FuzzExcerpt(f *testing.F) {
	var archive bytes.Buffer
	if err := contentOf(open(f, build(f, "-g"))).write(&archive, standIns{16, 1}); err != nil {
		f.Fatal(err)
	}
	f.Add(archive.Bytes(), uint64(0x1050))
	f.Fuzz(func(t *testing.T, data []byte, offset uint64) {
		content, err := read(bytes.NewReader(data), int64(len(data)), false)
		if err != nil {
			return
		}
		if file, err := content.open("program"); err == nil {
			defer file.Close()
			if file.Symbols.Locate(offset) == nil {
				t.Error("no location")
			}
			if list, ok := standInsOf(file); ok {
				if _, err := list.of([]uint64{offset}); err != nil {
					t.Error(err)
				}
			}
		}
	})
}
