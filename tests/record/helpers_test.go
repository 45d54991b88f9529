// Package record_test runs "stackweave record" on programs whose stacks are known.
package record_test

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	// toMain and toThread are the frames before a program's own, with or without libc's debug file.
	toMain   = `;_start;__libc_start_main[^;]*;[^;]+;main;`
	toThread = `;(clone3?|__clone3?|libc\.so\.6\+0x\w+);(start_thread|libc\.so\.6\+0x\w+);`
	// exactShare is the share of samples that must have a program's known chain.
	exactShare = 0.97
)

func record(t *testing.T, command ...string) testkit.Folded {
	t.Helper()
	profile, _ := testkit.Record(t, append([]string{"-F", "999", "--"}, command...)...)
	return profile
}

func chain(t *testing.T, name string, flags ...string) string {
	t.Helper()
	return testkit.Build(t, name, "gcc", append([]string{"-O2", "testdata/chain.c"}, flags...)...)
}

func library(t *testing.T, function, frame string) string {
	t.Helper()
	return chain(t, function+".so", "-shared", "-fPIC", "-DNAME="+function, "-DFRAME="+frame)
}

func cases(t *testing.T) string {
	t.Helper()
	return testkit.Build(t, "cases", "gcc", "-O2", "-fno-optimize-sibling-calls", "-pthread", "testdata/cases.c")
}

// burning keeps the stacks that end in burn, and the incomplete ones, which might have.
func burning(profile testkit.Folded) testkit.Folded {
	return profile.Matching(`;burn(;|$)|\[incomplete|\+0x\w+$`)
}
