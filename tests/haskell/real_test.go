package haskell_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestPandoc(t *testing.T) {
	const section = "## Part %[1]d\n\nA *lazy* list is **built** as it is [used](#part-%[1]d), one `cell` at a time.[^%[1]d]\n\n" +
		"[^%[1]d]: Or never.\n\n- head\n- tail\n\n| n | square |\n|---|---|\n| %[1]d | $n^2$ |\n\n```c\nint f(void) { return %[1]d; }\n```\n\n"
	var text strings.Builder
	for i := range 400 {
		fmt.Fprintf(&text, section, i)
	}
	all := recordBothWalkers(t, "--", testkit.Need(t, "pandoc"), testkit.TempFile(t, "book.md", text.String()), "--to", "html", "-o", "/dev/null")
	all.RequireComplete(t, 0.99)
	all.RequireShare(t, 0.05, collects)
	all.Without(collects).RequireShare(t, 0.8, `;hs_main;.*;Text\.Pandoc\.App\.convertWithOpts`)
}

func TestShellcheck(t *testing.T) {
	const function = "step%[1]d() {\n\tlocal name\n\tfor name in \"$@\"; do\n\t\tcase $name in\n\t\t*.gz) gunzip \"$name\" ;;\n" +
		"\t\t*) [ -f \"$name\" ] && echo \"${name%%.*} $((%[1]d + 1))\" | tr a-z A-Z ;;\n\t\tesac\n\tdone\n}\nstep%[1]d \"$@\"\n"
	text := "#!/bin/bash\n"
	for i := range 120 {
		text += fmt.Sprintf(function, i)
	}
	all := recordBothWalkers(t, "--", testkit.Need(t, "shellcheck"), "--severity=error", testkit.TempFile(t, "steps.sh", text))
	all.RequireComplete(t, 0.99)
	all.RequireShare(t, 0.05, collects)
	// It has no names. Its C stack under the scheduler is under ten frames deep.
	all.Without(collects).RequireShare(t, 0.7, `(;shellcheck\+0x[0-9a-f]+){10}`)
}

// Bytecode has frames of a type of its own, and the interpreter is C that returns to the scheduler.
func TestInterpretedCode(t *testing.T) {
	all := recordBothWalkers(t, "--", testkit.Need(t, "ghc"), "-e", "let fib n = if n < 2 then n else fib (n - 1) + fib (n - 2) in fib 27")
	all.RequireComplete(t, 0.98)
}
