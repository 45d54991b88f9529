package history

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestADirectoryThatHasGoneIsMadeAgain(t *testing.T) {
	for name, lose := range map[string]func(string) error{
		"removed": os.RemoveAll,
		"moved":   func(directory string) error { return os.Rename(directory, directory+".old") },
		"emptied": func(directory string) error { return os.RemoveAll(filepath.Join(directory, versionDirectory)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, filepath.Join(t.TempDir(), "data"))
			_, err := f.Cursor("backend")
			f.must(err)
			f.grow(3)
			if f.must(lose(f.options.Directory)); f.Health() == nil {
				t.Error("healthy without a directory")
			}
			f.grow(2)
			f.must(f.Health())
			if _, err := Open(f.options); err == nil {
				t.Error("the new directory is not locked")
			}
			f.require(0, 5, func(i int) bool { return i >= 3 })
			f.reopen()
			f.require(0, 5, func(i int) bool { return i >= 3 })
			cursor, err := f.Cursor("backend")
			if f.must(err); cursor.Pending() != 2 {
				t.Errorf("%d intervals are pending", cursor.Pending())
			}
		})
	}
}

func TestIntervalsWaitWhileTheDirectoryCannotBeMade(t *testing.T) {
	f := newFixture(t, filepath.Join(t.TempDir(), "data"))
	f.must(errors.Join(os.RemoveAll(f.options.Directory), os.WriteFile(f.options.Directory, nil, 0o600)))
	if f.finish() == nil || f.Health() == nil {
		t.Error("no error with a file in the directory's way")
	}
	f.must(os.Remove(f.options.Directory))
	f.grow(1)
	f.reopen()
	f.require(0, 2, all)
}

func TestANewCursorOnAFullDisk(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	// One disk has no room for the record's content, and the other none for its name.
	for _, limit := range []string{"size=64k", "nr_inodes=10"} {
		disk := smallDisk(t, limit)
		f := newFixture(t, filepath.Join(disk, "data"))
		f.grow(1)
		filler := filepath.Join(disk, "filler")
		f.must(os.Mkdir(filler, 0o700))
		for name := "x"; os.WriteFile(filepath.Join(filler, name), make([]byte, 32<<10), 0o600) == nil; {
			name += "x"
		}
		f.reopen()
		cursor, err := f.Cursor("backend")
		f.must(err)
		if err := f.finish(); !errors.Is(err, unix.ENOSPC) || cursor.Pending() != 1 {
			t.Fatalf("%s: %d pending, and error %v", limit, cursor.Pending(), err)
		}
		f.must(f.Health()) // nothing is lost yet
		f.must(os.RemoveAll(filler))
		f.must(f.finish())
		f.reopen()
		cursor, err = f.Cursor("backend")
		if f.must(err); cursor.Pending() != 2 {
			t.Errorf("%s: %d pending after a restart", limit, cursor.Pending())
		}
	}
}
