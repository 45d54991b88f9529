package testkit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Cache returns the directory that tools/setup fills: $STACKWEAVE_CACHE, or else .cache at the top of the tree.
func Cache(t testing.TB) string {
	t.Helper()
	if directory := os.Getenv("STACKWEAVE_CACHE"); directory != "" {
		return directory
	}
	module, _ := Run(t, "go", "env", "GOMOD")
	return filepath.Join(filepath.Dir(strings.TrimSpace(module)), ".cache")
}

// CondaPrefix returns the directory of one of the conda-forge environments that tools/setup lists.
func CondaPrefix(t testing.TB, environment string) string {
	t.Helper()
	prefix := filepath.Join(Cache(t), "conda", environment)
	if _, err := os.Stat(filepath.Join(prefix, "specs")); err != nil {
		Skip(t, "%s is missing: run MATRIX=%s tools/setup matrix", prefix, environment)
	}
	return prefix
}

// Conda returns the path of a program in such an environment.
func Conda(t testing.TB, environment, program string) string {
	t.Helper()
	return Need(t, filepath.Join(CondaPrefix(t, environment), "bin", program))
}

// UseConda puts such an environment first on the PATH, for compilers that call others. The test cannot be parallel.
func UseConda(t testing.TB, environment string) {
	t.Helper()
	prefix := CondaPrefix(t, environment)
	t.Setenv("PATH", filepath.Join(prefix, "bin")+":"+os.Getenv("PATH"))
	t.Setenv("CONDA_PREFIX", prefix)
}
