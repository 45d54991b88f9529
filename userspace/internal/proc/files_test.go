package proc

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func require(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func contents(file *os.File, err error) string {
	if err != nil {
		return err.Error()
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(file)
	return string(text)
}

func TestPathsCannotLeaveARoot(t *testing.T) {
	t.Chdir(t.TempDir())
	outside, _ := filepath.Abs("file")
	require(t, os.Mkdir("root", 0o700), os.WriteFile("file", []byte("outside"), 0o600), os.WriteFile("root/file", []byte("inside"), 0o600),
		os.Symlink("../file", "root/up"), os.Symlink("/file", "root/absolute"), os.Symlink(outside, "root/away"), unix.Mkfifo("root/fifo", 0o600))
	root, err := OpenDirectory("root")
	require(t, err)
	for _, path := range []string{"/file", "../file", "/../../file", "up", "absolute"} {
		if got := contents(root.Open(path)); got != "inside" {
			t.Errorf("%s holds %q", path, got)
		}
	}
	for path, want := range map[string]error{"away": fs.ErrNotExist, "fifo": ErrNotRegular, "/": ErrNotRegular} {
		if _, err := root.Open(path); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
	require(t, root.Close())
	if _, err := root.Open("file"); err == nil {
		t.Error("a closed root opens files")
	}
}

func TestOnlyRegularFilesAreOpened(t *testing.T) {
	for _, path := range []string{"/dev/null", "/proc/self/status", t.TempDir()} {
		if _, err := OpenRegular(path); !errors.Is(err, ErrNotRegular) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestAReplacedFileIsNeverTakenForTheMappedOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "library")
	require(t, os.WriteFile(path, []byte("mapped"), 0o600))
	file, err := os.Open(path)
	require(t, err)
	defer func() { _ = file.Close() }()
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ, unix.MAP_PRIVATE)
	require(t, err)
	mappings, err := Maps(os.Getpid())
	require(t, err)
	m := Find(mappings, addressOf(page))
	if got := contents(OpenMapping(os.Getpid(), m, nil)); got != "mapped" {
		t.Errorf("%+v holds %q", m, got)
	}

	require(t, os.Remove(path), os.WriteFile(path, []byte("newer"), 0o600))
	// Only root can reach it through map_files.
	if opened, err := OpenMapping(os.Getpid(), m, nil); !errors.Is(err, errReplaced) && contents(opened, err) != "mapped" {
		t.Errorf("after its removal: %v", err)
	}
	require(t, unix.Munmap(page))
	if _, err := OpenMapping(os.Getpid(), m, nil); !errors.Is(err, errReplaced) {
		t.Errorf("once it is unmapped too: %v", err)
	}
}
