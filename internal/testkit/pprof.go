package testkit

import (
	"os"
	"testing"

	"github.com/google/pprof/profile"
)

// ReadPprof reads a file with pprof's own library, as an oracle for ours.
func ReadPprof(t testing.TB, path string) *profile.Profile {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := profile.ParseData(data)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}
