//go:build matrix

package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixUPX(t *testing.T) {
	if _, err := os.Stat(filepath.Join(testkit.Cache(t), "suites", "unstable", "unpacked")); err != nil {
		testkit.Skip(t, "UPX is missing: run MATRIX=upx tools/setup matrix")
	}
	const unnamed = `;program@memory\+0x[0-9a-f]+`
	for flags, chain := range map[string]string{
		"-pie":                        unnamed + `;__libc_start_main;[^;]+(` + unnamed + `){3}`,
		"-no-pie":                     unnamed + `;__libc_start_main;[^;]+(` + unnamed + `){3}`,
		"-pie -Wl,-z,noseparate-code": unnamed + `;__libc_start_main;[^;]+(` + unnamed + `){3}`,
		"-static":                     `(` + unnamed + `){6}`,
	} {
		t.Run(flags, func(t *testing.T) {
			program := testkit.Build(t, "program", "gcc", append(strings.Fields(flags), "-O2", "-DNAME=work", "testdata/named.c")...)
			testkit.Run(t, "../../tools/other-suite", "run", "unstable", "upx-ucl", "-qq", program)
			forEachRecorder(t, func(t *testing.T, record recorder) {
				// The stub that unpacks the program has no unwind information.
				record(t, "-F", "999", "--", program).Without(`_\[k\]|;program\+`).RequireShare(t, exactShare, `^program`+chain)
			})
			requireDumped(t, `^process`+chain, true, program, "stay")
		})
	}
}
