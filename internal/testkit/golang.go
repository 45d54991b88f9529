package testkit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// GoReleases names the toolchains that Go programs are tested with: the one in use, and Debian 12's, whose runtime
// and tables differ.
var GoReleases = []string{"go", "go1.19"}

// newestGo is fetched by the go command. "tools/setup matrix" names it too.
const newestGo = "go1.27.0"

// UseNewestGo makes a release after the one in use the only one of GoReleases until the test ends.
func UseNewestGo(t testing.TB) {
	usual := GoReleases
	GoReleases = []string{newestGo}
	t.Cleanup(func() { GoReleases = usual })
}

// BuildGo is Build for one of GoReleases. The sources must be files that import only the standard library.
func BuildGo(t testing.TB, release, name string, args ...string) string {
	t.Helper()
	compiler := release
	if version := strings.TrimPrefix(release, "go"); strings.Count(version, ".") == 2 {
		root, _ := Run(t, "env", "GOTOOLCHAIN="+release, "go", "env", "GOROOT")
		compiler = filepath.Join(strings.TrimSpace(root), "bin", "go")
	} else if version != "" {
		compiler = "/usr/lib/go-" + version + "/bin/go"
	}
	output := filepath.Join(t.TempDir(), name)
	cmd := Command(t, compiler, append([]string{"build", "-o", output}, args...)...)
	cmd.Env = append(os.Environ(), "GO111MODULE=off", "GOROOT=", "GOFLAGS=", "CGO_ENABLED=1")
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return output
}
