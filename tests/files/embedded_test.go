package files

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// buildArchive returns the arguments with which the loader finds two libraries that follow other bytes in one file.
func buildArchive(t *testing.T, start []byte, layout string) []string {
	t.Helper()
	const pageSize = 4096
	archive, arguments := start, []string{filepath.Join(t.TempDir(), "archive")}
	for i, name := range []string{"one", "two"} {
		library, err := os.ReadFile(testkit.Build(t, name, "gcc", "-O2", "-shared", "-fPIC", "-nostdlib", "-DNAME(x)="+name+"_##x",
			"-DROOM="+strconv.Itoa(200*(i+1)), "-Wl,-e,"+name+"_outer,-z,"+layout, "testdata/member.c"))
		if err != nil {
			t.Fatal(err)
		}
		archive = append(archive, make([]byte, pageSize-len(archive)%pageSize)...)
		arguments, archive = append(arguments, strconv.Itoa(len(archive))), append(archive, library...)
	}
	if err := os.WriteFile(arguments[0], archive, 0o644); err != nil {
		t.Fatal(err)
	}
	return arguments
}

func TestCodeThatNoELFFileStartsWith(t *testing.T) {
	t.Parallel()
	loader := testkit.Build(t, "loader", "gcc", "-O2", "testdata/loader.c")
	program, err := os.ReadFile(loader)
	if err != nil {
		t.Fatal(err)
	}
	// What is unpacked in memory keeps only the names that it exports.
	const named, exported = `(one_outer;one_inner|two_outer;two_inner)`, `(one|two)_outer;[^;]+@memory\+0x[0-9a-f]+`
	for _, c := range []struct {
		name, way, layout, frames string
		start                     []byte
	}{
		{"in an archive", "archive", "separate-code", named, []byte("PK\x03\x04")},
		{"appended to a program", "archive", "noseparate-code", named, program},
		{"unpacked", "anonymous", "separate-code", exported, nil},
		{"unpacked with its header", "anonymous", "noseparate-code", exported, nil},
		{"in a memfd", "memfd", "separate-code", exported, nil},
		{"in a memfd with its header", "memfd", "noseparate-code", exported, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			command := append([]string{loader, c.way}, buildArchive(t, c.start, c.layout)...)
			chain := toMain + ";" + c.frames + ";spin"
			forEachRecorder(t, func(t *testing.T, record recorder) {
				profile := record(t, append([]string{"-F", "999", "--"}, command...)...).Matching(";spin")
				profile.RequireShare(t, exactShare, chain)
				profile.RequireShare(t, 0.2, "one_outer")
				profile.RequireShare(t, 0.2, "two_outer")
			})
			requireDumped(t, chain, c.way != "memfd", append(command, "stay")...)
		})
	}
}
