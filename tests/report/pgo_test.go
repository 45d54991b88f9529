package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestGosCompilerTakesOurProfile(t *testing.T) {
	testkit.NeedRoot(t)
	source, err := filepath.Abs("testdata/pgo/main.go")
	check(t, err)
	stackweave := inScratch(t, nil)
	for _, strip := range []string{"", "-s -w"} {
		testkit.Run(t, "go", "build", "-ldflags="+strip, "-o", "pgo", source)
		testkit.Run(t, stackweave, "record", "-e", "off-cpu,cpu-clock", "-F", "499", "-o", "cpu.pprof", "--", "./pgo")
		// An edge is a caller, a callee, and the call's line from the caller's start with a weight.
		testkit.Run(t, "go", "tool", "preprofile", "-i", "cpu.pprof", "-o", "edges")
		find(t, content(t, "edges"), `^main\.\(\*fast\)\.mix\nmain\.scramble\n0 \d+$`)
	}

	// "go build -pgo" passes the compiler this flag for every package. For main alone, the library need not be rebuilt.
	dir, err := os.Getwd()
	check(t, err)
	_, plain := testkit.Run(t, "go", "build", "-gcflags=-m", "-o", "plain", source)
	_, guided := testkit.Run(t, "go", "build", "-gcflags=-m -pgoprofile="+filepath.Join(dir, "edges"), "-o", "guided", source)
	if inlined := "inlining call to scramble"; strings.Contains(plain, inlined) || !strings.Contains(guided, inlined) {
		t.Errorf("without the profile:\n%s\nwith it:\n%s", plain, guided)
	}
}
