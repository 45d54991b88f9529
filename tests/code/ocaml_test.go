//go:build matrix

package code

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixOCaml(t *testing.T) {
	const environment = "ocaml-5.3"
	testkit.UseConda(t, environment)
	t.Setenv("OCAMLLIB", filepath.Join(testkit.CondaPrefix(t, environment), "lib/ocaml"))
	// The compiler writes beside its sources.
	directory := t.TempDir()
	if err := os.CopyFS(directory, os.DirFS("testdata/ocaml")); err != nil {
		t.Fatal(err)
	}
	testkit.Run(t, "env", "-C", directory, "ocamlopt", "-g", "stubs.c", "work.ml", "-o", "work")

	const toEntry = `;main;caml_\w+(;caml_\w+)*;caml_start_program;caml_program;camlWork.entry;`
	// A tilde stands for the module before a name, and the compiler's number after it.
	for name, chain := range map[string]string{
		"plain":     toEntry + "~plain~;~spin~",
		"in_c":      toEntry + "~in_c~;~fun~;caml_c_call;spin_in_c",
		"no_alloc":  toEntry + "~no_alloc~;~fun~;spin_in_c",
		"callback":  toEntry + `~callback~;caml_c_call;call_back;(caml_callback\w*;)+caml_start_program;~plain~;~spin~`,
		"allocates": toEntry + "~allocates~",
		"fibers":    toEntry + "~fibers~;~handle~;caml_runstack;~inner~;~handle~;caml_runstack;~resumed~;~plain~;~spin~",
		"switches":  toEntry + "~switches~;~handle~",
		"domain":    glibc.toThread + `;domain_thread_func;.*;caml_start_program;[^;]+;~plain~;~spin~`,
	} {
		t.Run(name, func(t *testing.T) {
			for strings.Contains(chain, "~") {
				chain = strings.Replace(strings.Replace(chain, "~", `camlWork\.`, 1), "~", `_\d+`, 1)
			}
			record(t, filepath.Join(directory, "work"), name).RequireShare(t, exactShare, chain)
		})
	}
}
