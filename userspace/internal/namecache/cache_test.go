package namecache

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func directory(t testing.TB) *os.Root {
	root, err := os.OpenRoot(t.TempDir())
	check(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root
}

func key(number int) Key { return Key(fmt.Sprintf("%032x", number)) }

func locationAt(offset uint64) *stack.Location {
	l := &stack.Location{Kind: stack.Haskell, Address: offset, FunctionStart: offset - 1, FunctionEnd: offset + 9, Approximate: offset%2 == 0}
	for depth := range int(offset % 4) {
		l.Lines = append(l.Lines, stack.Line{
			Function: fmt.Sprint("f", offset), SystemName: "\xff\x00", Package: "base", File: "a.hs", Line: int(offset), Column: depth, StartLine: 3,
		})
	}
	return l
}

// span makes up a location for each offset in a range.
func span(from, to uint64) (offsets []uint64, locations []*stack.Location) {
	for offset := from; offset < to; offset++ {
		offsets, locations = append(offsets, offset), append(locations, locationAt(offset))
	}
	return offsets, locations
}

// found counts the offsets that a log has. Each must have its own location, and the others must be untouched.
func found(t *testing.T, l *Log, from, to uint64) int {
	t.Helper()
	offsets, want := span(from, to)
	got := make([]*stack.Location, len(offsets))
	for i, offset := range offsets {
		got[i] = &stack.Location{Address: offset}
	}
	missing := l.fill(offsets, got)
	for _, i := range missing {
		want[i] = &stack.Location{Address: offsets[i]}
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("got %+v, want %+v", got[i], want[i])
		}
	}
	return len(offsets) - len(missing)
}

func TestLocationsOutlastTheCache(t *testing.T) {
	root := directory(t)
	l := New(root, 1<<20).Log(key(1))
	l.add(span(1, 50))
	l.add(span(50, 101))
	again := New(root, 1<<20)
	if first, second, other := found(t, l, 1, 200), found(t, again.Log(key(1)), 1, 200), found(t, again.Log(key(2)), 1, 200); first != 100 || second != 100 || other != 0 {
		t.Errorf("%d locations at first, %d later, and %d under another key", first, second, other)
	}
	// A field that is added to either type needs a place in the record.
	if fields := reflect.TypeFor[stack.Location]().NumField() + reflect.TypeFor[stack.Line]().NumField(); fields != 14 {
		t.Errorf("a location and a line have %d fields", fields)
	}
}

func TestDamageGivesNoWrongName(t *testing.T) {
	root := directory(t)
	New(root, 1<<20).Log(key(1)).add(span(1, 5))
	whole, err := root.ReadFile(string(key(1)))
	check(t, err)
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		for _, damaged := range [][]byte{flipped, whole[:at]} {
			check(t, root.Remove(string(key(1)))) // ext4 would flush a file that is written over
			check(t, root.WriteFile(string(key(1)), damaged, 0o600))
			l := New(root, 1<<20).Log(key(1))
			if found(t, l, 1, 5) == 4 {
				t.Fatalf("damage at %d went unseen", at)
			}
			if l.add(span(1, 5)); found(t, New(root, 1<<20).Log(key(1)), 1, 5) != 4 {
				t.Fatalf("damage at %d hides what is added after it", at)
			}
		}
	}
}

func TestSizeIsBounded(t *testing.T) {
	const limit = 256 << 10
	root := directory(t)
	check(t, root.WriteFile("notes.txt", nil, 0o600))
	cache := New(root, limit)
	first, growing := cache.Log(key(0)), cache.Log(key(1))
	first.add(span(1, 101))
	check(t, root.Chtimes(string(key(0)), time.Time{}, time.Now().Add(-time.Hour)))
	for i := range uint64(200) {
		growing.add(span(1+100*i, 101+100*i))
		newest := cache.Log(key(int(i) + 2))
		newest.add(span(1, 101))
		var size int64
		entries, _ := fs.ReadDir(root.FS(), ".")
		for _, entry := range entries {
			info, _ := entry.Info()
			size += info.Size()
		}
		if found(t, growing, 1, 101+100*i); size > limit || found(t, newest, 1, 101) != 100 {
			t.Fatalf("round %d: %d bytes, or the newest names are missing", i, size)
		}
	}
	if _, err := root.Stat("notes.txt"); err != nil || found(t, first, 1, 101) != 0 {
		t.Errorf("the oldest log is still there, or another file is not: %v", err)
	}
}

func TestKeyChangesWithEitherFile(t *testing.T) {
	open := func(name string) *os.File {
		file, err := os.Create(filepath.Join(t.TempDir(), name))
		check(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	program, debug, seen := open("program"), open("debug"), map[Key]bool{}
	isNew := func(debug *os.File) bool {
		key, ok := KeyOf(source.FileKey{Inode: 1}, program, debug)
		was := seen[key]
		seen[key] = true
		return ok && IsKey(string(key)) && !was
	}
	if !isNew(nil) || isNew(nil) || !isNew(debug) || !isNew(open("debug")) {
		t.Error("the key does not follow the debug file")
	}
	// Whoever owns a file can keep its size and its time of modification.
	before, _ := program.Stat()
	time.Sleep(20 * time.Millisecond)
	if check(t, os.Chtimes(program.Name(), time.Time{}, before.ModTime())); !isNew(nil) {
		t.Error("the key does not follow the time of change")
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(appendRecord(nil, 7, locationAt(7))[headBytes:])
	f.Fuzz(func(t *testing.T, body []byte) {
		record := append(make([]byte, headBytes), body...)
		binary.LittleEndian.PutUint32(record[sizeAt:], uint32(len(record)))
		binary.LittleEndian.PutUint32(record, crc32.ChecksumIEEE(record[sizeAt:]))
		var first, second stack.Location
		if decode(record, 0, &first, map[string]string{}) &&
			(!decode(appendRecord(nil, 0, &first), 0, &second, map[string]string{}) || !reflect.DeepEqual(first, second)) {
			t.Errorf("%+v became %+v", first, second)
		}
	})
}
