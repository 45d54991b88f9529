package export

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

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
