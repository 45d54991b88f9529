package object

import (
	"bytes"
	"os"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// smallLibrary has one segment, so it lies in memory as it does in its file. It exports the function work.
func smallLibrary(t testing.TB) []byte {
	image, err := os.ReadFile(testkit.Build(t, "library.so", "gcc", "-O2", "-s", "-shared", "-fPIC", "-nostdlib", "testdata/library.c",
		"-Wl,-T,testdata/flat.ld,-e,work,-z,max-page-size=16,--build-id=none"))
	if err != nil {
		t.Fatal(err)
	}
	return image
}

// openEmbedded puts an image on the second page of both an archive and an address space, and opens what it finds there.
func openEmbedded(t *testing.T, image []byte) (files []*File) {
	const largest = 1 << 20
	holder := bytes.NewReader(append(make([]byte, pageSize), image...))
	if member, offset, err := OpenMember(holder, holder.Size(), pageSize, "archive", symbolize.Options{}); err == nil {
		if files = append(files, member); offset != 0 {
			t.Errorf("the member's first page is at %#x", offset)
		}
	}
	mappings := []proc.Mapping{{Start: pageSize, End: uint64(holder.Size()), Readable: true, Executable: true}}
	if unpacked := FindUnpacked(holder, mappings, pageSize); unpacked != nil && unpacked.Size <= largest {
		if file, err := unpacked.Open("program", symbolize.Options{}); err == nil {
			file.Remapped(&mappings[0], &mappings[0], holder)
			files = append(files, file)
		}
	}
	for _, file := range files {
		t.Cleanup(file.Close)
	}
	return files
}

func TestEmbeddedLibraryKeepsItsNames(t *testing.T) {
	files := openEmbedded(t, smallLibrary(t))
	if len(files) != 2 {
		t.Fatalf("%d of the 2 ways found it", len(files))
	}
	for _, file := range files {
		offset, _ := file.ELF.OffsetOf(file.ELF.Entry)
		if name := file.Symbols.Locate(offset).Name(0); name != "work" {
			t.Errorf("%s starts in %s", file.Path, name)
		}
	}
}

func FuzzEmbedded(f *testing.F) {
	f.Add(smallLibrary(f))
	f.Fuzz(func(t *testing.T, image []byte) {
		for _, file := range openEmbedded(t, image) {
			offset, _ := file.ELF.OffsetOf(file.ELF.Entry)
			if location := file.Symbols.Locate(offset); location.Object.Path != file.Path {
				t.Errorf("%s has %+v", file.Path, location)
			}
		}
	})
}
