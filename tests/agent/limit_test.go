package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMemoryLimit(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	// Each copy of the program has about 0.8 MB of symbols, and the limit leaves room for about 8 MB.
	const copies, functions, room = 16, 120_000, 9 << 20
	var ballast strings.Builder
	for i := range functions {
		fmt.Fprintf(&ballast, ".type f%[1]d,@function\nf%[1]d: ret\n.size f%[1]d,1\n", i)
	}
	ballast.WriteString(".section .note.GNU-stack,\"\",@progbits\n")
	program := testkit.Build(t, "work", "gcc", "-O1", "-fomit-frame-pointer", "testdata/work.c", write(t, "ballast.s", ballast.String()))
	// With a long interval, no file goes for being cold before the limit has its say.
	a := start(t, t.TempDir(), "-F", "499", "--memory-limit", "48M", "--interval", "1h")
	for round := range 2 {
		for i := range copies {
			name := filepath.Join(filepath.Dir(program), fmt.Sprint("large", i))
			if round == 0 {
				if err := os.WriteFile(name, must(os.ReadFile(program))(t), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			testkit.Run(t, name, "60")
		}
		a.folded("label=comm=~large.*").RequireShare(t, 0.9, chain)
	}
	if held := a.metric("symbol_bytes") + a.metric("table_bytes"); held > room || a.metric("evictions_total") == 0 {
		t.Errorf("the limit was not kept:\n%s", a.get("/metrics"))
	}
}
