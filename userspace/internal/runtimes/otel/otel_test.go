package otel

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "otel_build", description{})
	testkit.RequireKernelLayout(t, "thread_local", runtimes.ThreadLocal{})
}

func FuzzRecognise(f *testing.F) {
	source := filepath.Join(f.TempDir(), "publish.c")
	if err := os.WriteFile(source, []byte("__thread void *"+variable+"; void attach(void *r) { "+variable+" = r; }"), 0o600); err != nil {
		f.Fatal(err)
	}
	for _, dialect := range []string{"gnu", "gnu2"} {
		library, err := os.ReadFile(testkit.Build(f, "library.so", "gcc", "-s", "-shared", "-fPIC", "-nostdlib", "-mtls-dialect="+dialect,
			"-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16", source))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(library)
	}
	f.Fuzz(func(t *testing.T, contents []byte) {
		file, err := elffile.Open(bytes.NewReader(contents), int64(len(contents)))
		if err != nil {
			return
		}
		if build, _ := recognise(&runtimes.File{ELF: file}); build != nil && !bytes.Contains(contents, []byte(variable)) {
			t.Errorf("got %+v from a file that does not name the variable", build)
		}
	})
}
