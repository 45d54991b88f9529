// Package labelled reads a recording with its contexts. It is apart from testkit, which the tests of export import.
package labelled

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Read returns the profile of a recording.
func Read(t testing.TB, r testkit.Recording) *stack.Profile {
	t.Helper()
	file, err := os.Open(r.Path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	profile, err := export.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

// Stacks folds one event of a recording.
func Stacks(t testing.TB, r testkit.Recording, event string) testkit.Folded {
	t.Helper()
	profile := Read(t, r)
	column := slices.IndexFunc(profile.Types, func(t stack.SampleType) bool { return t.Event == event })
	if column < 0 {
		t.Fatalf("no %s among %v", event, profile.Types)
	}
	return Fold(profile, column)
}

// Fold returns a column as stacks of the form ";caller;leaf name=value name=value".
func Fold(profile *stack.Profile, column int) testkit.Folded {
	found := testkit.Folded{}
	for _, sample := range profile.Samples {
		key := ""
		for _, location := range sample.Stack {
			for i := range location.Depth() {
				key = ";" + location.Name(i) + key
			}
		}
		for _, name := range slices.Sorted(maps.Keys(sample.Context)) {
			key += " " + name + "=" + sample.Context[name]
		}
		if value := sample.Values[column]; value != 0 {
			found[key] += value
		}
	}
	return found
}
