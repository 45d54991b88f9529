package haskell

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
)

// The displacement of some branch in a real runtime leads to one of the strings in about one program in a hundred.
func TestOnlyLoadsUseAString(t *testing.T) {
	source := filepath.Join(t.TempDir(), "uses.s")
	if err := os.WriteFile(source, []byte(`.globl _start
_start: je text; lea text(%rip), %rdi; mov $text, %r8d; mov $text, %rdi; add $text, %eax
.section .rodata
text: .string "text"
`), 0o600); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(testkit.Build(t, "uses", "gcc", "-static", "-nostdlib", source))
	file, err := elffile.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	text := file.Section(".text")
	code := readCode(file, maps.All(map[uint64]uint64{text.Offset: text.Offset + text.Size}), file.FindConstants("text"))
	if uses := code.uses["text"]; len(uses) != 3 {
		t.Errorf("found %v, want the three loads", uses)
	}
}

// FuzzRecognise starts from a C file that has the runtime's strings. tests/haskell has the real thing.
func FuzzRecognise(f *testing.F) {
	source := filepath.Join(f.TempDir(), "rts.c")
	if err := os.WriteFile(source, []byte(`void pair(const char *, const char *); void *threadLabels;
void info(void) { pair(" [(\"GHC RTS\", \"YES\")", 0); pair("GHC version", "9.4.8"); pair("RTS way", "rts_thr_p"); }
void weak(void) { pair("traverseWeakPtrList", 0); }`), 0o600); err != nil {
		f.Fatal(err)
	}
	seed, err := os.ReadFile(testkit.Build(f, "rts.so", "gcc", "-shared", "-nostdlib", "-fPIC", "-Wl,-z,noseparate-code", source))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := elffile.Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		runtime := findBuild(file, func(yield func(start, end uint64) bool) {
			text := file.Section(".text")
			yield(text.Offset, text.Offset+text.Size)
		})
		for offset := uint64(0); offset < uint64(len(data)); offset += 512 {
			_, _ = staticCostCentre(file, offset)
		}
		if bytes.Equal(data, seed) && (runtime == nil || runtime.Version != "9.4.8" || runtime.Way != "thr_p" || runtime.labelTable == 0) {
			t.Errorf("recognised %+v", runtime)
		}
	})
}
