package code

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestTablesPrintsRowsAtStatedAddresses(t *testing.T) {
	library := buildOpaque(t, "", append(linkWith(t, "lld"), "-nostdlib")...)
	symbols, _ := testkit.Run(t, "nm", library)
	var start int
	if _, err := fmt.Sscanf(regexp.MustCompile(`\w+ T calls_back`).FindString(symbols), "%x", &start); err != nil {
		t.Fatal(err)
	}
	want := fmt.Sprintf("%08x-%08x  standard cfa=rsp+8\n%08[2]x-%08x  standard cfa=rsp+208\n%08[3]x-%08x  standard cfa=rsp+8\n3 rows in ",
		start, start+7, start+16, start+17)
	if got, _ := testkit.Run(t, testkit.Stackweave(t), "tables", library); !strings.HasPrefix(got, want) {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestTablesNamesTheFault(t *testing.T) {
	directory := t.TempDir()
	pipe := filepath.Join(directory, "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	library := string(readFile(t, buildLibrary(t)))
	for path, want := range map[string]string{
		filepath.Join(directory, "missing"): "no such file",
		directory:                           "not a regular file",
		pipe:                                "not a regular file",
		testkit.TempFile(t, "empty", ""):    "not an x86-64 ELF file",
		testkit.TempFile(t, "script", "#!/bin/sh\n"):  "not an x86-64 ELF file",
		glibc.build(t, "-m32", "narrow.c"):            "not an x86-64 ELF file",
		testkit.TempFile(t, "header", library[:100]):  "truncated",
		testkit.TempFile(t, "short", library[:0x800]): "truncated",
	} {
		text, err := testkit.Command(t, testkit.Stackweave(t), "tables", path).CombinedOutput()
		if err == nil || !strings.Contains(string(text), want) || strings.Count(string(text), path) != 1 {
			t.Errorf("%s: got %v and %q, want %q and the path once", path, err, text, want)
		}
	}
}
