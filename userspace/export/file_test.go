package export

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func replace(path, text string, failure error) error {
	file, err := Prepare(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Replace(func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return errors.Join(err, failure)
	}), file.Close())
}

func requireContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestAFailedWriteLeavesTheOldFileAndNoOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.folded")
	check(t, os.WriteFile(path, nil, 0o600), replace(path, "old", nil))
	if err := replace(path, "new", syscall.ENOSPC); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
	requireContent(t, path, "old")
	entries, _ := os.ReadDir(filepath.Dir(path))
	if info, _ := os.Stat(path); len(entries) != 1 || info.Mode() != 0o600 {
		t.Errorf("the directory has %v, and the mode is %v", entries, info.Mode())
	}
}

// What has no name while it is written cannot be left behind by a crash or a kill.
func TestAHalfWrittenFileHasNoName(t *testing.T) {
	dir := t.TempDir()
	file, err := Prepare(filepath.Join(dir, "a.svg"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	err = file.Replace(func(w io.Writer) error {
		if entries, _ := os.ReadDir(dir); len(entries) > 0 {
			t.Errorf("the directory has %v", entries)
		}
		_, err := io.WriteString(w, "whole")
		return err
	})
	if text, _ := os.ReadFile(filepath.Join(dir, "a.svg")); err != nil || string(text) != "whole" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestBadDestinationsAreRefusedAtOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("directory", 0o700), syscall.Mkfifo("pipe", 0o600), os.Symlink("loop", "loop"))
	for path, want := range map[string]string{
		"missing/a": "no such file", "directory": "is a directory", "directory/": "is a directory", "pipe": "not a regular file",
		"pipe/a": "not a directory", "loop/a": "too many levels", strings.Repeat("a", 300): "too long",
	} {
		if _, err := Prepare(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

func TestRootWritesForTheCallerAndFollowsNoStrangersLink(t *testing.T) {
	testkit.NeedRoot(t)
	const caller, stranger = 4321, 4322
	t.Setenv("SUDO_UID", "4321")
	t.Setenv("SUDO_GID", "8765")
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("real", 0o755), os.WriteFile("real/precious", []byte("kept"), 0o600), os.Symlink("real/precious", "link"),
		os.Symlink("real", "callers"), os.Lchown("callers", caller, caller),
		os.Symlink("real", "strangers"), os.Lchown("strangers", stranger, stranger), os.Symlink("strangers", "indirect"))

	check(t, replace("link", "profile", nil), replace("callers/a", "profile", nil))
	for _, path := range []string{"strangers/precious", "indirect/precious"} {
		if err := replace(path, "profile", nil); err == nil || !strings.Contains(err.Error(), "link of user 4322") {
			t.Errorf("%s: got %v", path, err)
		}
	}
	requireContent(t, "real/precious", "kept")
	var stat syscall.Stat_t
	if check(t, syscall.Stat("real/a", &stat)); stat.Uid != caller || stat.Gid != 8765 {
		t.Errorf("the file belongs to %d:%d", stat.Uid, stat.Gid)
	}
}
