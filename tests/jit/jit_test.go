// Package jit_test records code that is compiled as it runs.
package jit_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// TestNode runs node in namespaces of its own, so that its perf map has another PID in its name and lies in another /tmp.
func TestNode(t *testing.T) {
	node := testkit.Need(t, "node")
	script, err := os.ReadFile(filepath.Join("testdata", "work.js"))
	if err != nil {
		t.Fatal(err)
	}
	for name, flags := range map[string]string{"optimised": "--no-turbo-inlining", "interpreted": "--no-opt --no-sparkplug"} {
		t.Run(name, func(t *testing.T) {
			run := `mount -t tmpfs none /tmp && cd /tmp && exec "$0" --perf-basic-prof --interpreted-frames-native-stack ` + flags + ` -e "$1"`
			profile, summary := testkit.Record(t, "-F", "1999", "--runtimes=none", "--", "unshare", "-pfm", "--mount-proc", "sh", "-c", run, node, string(script))
			t.Log(summary)
			profile = profile.Matching(`^(node|MainThread);`)
			profile.RequireComplete(t, 0.97)
			profile.Matching(`\bleaf `).RequireShare(t, 0.97, `^[^;]+;_start;.*;node::Start;.*\bouter [^;]*;[^;]*\bmiddle [^;]*;([^;]*ArrayMap;)?[^;]*\bleaf `)
		})
	}
}

// recordEmitted returns the samples that were taken in the program's own code, under its function enter.
func recordEmitted(t *testing.T, flags []string, program string, args ...string) testkit.Folded {
	t.Helper()
	// The new /tmp may hide the program.
	const run = `exec 3<"$0" && mount -t tmpfs none /tmp && cat <&3 >/tmp/emit && chmod +x /tmp/emit && exec /tmp/emit "$@"`
	command := []string{"-F", "999", "--", "unshare", "-pfm", "--mount-proc", "sh", "-c", run, program}
	profile, summary := testkit.Record(t, slices.Concat(flags, command, args)...)
	t.Log(summary)
	return profile.Matching(`^emit;`).Without(`_\[k\]$|;(place|map_many|write_map)`)
}

const inEnter = `^emit;_start;[^;]+;[^;]+;main;enter;`

func TestPlacesOfCode(t *testing.T) {
	program := testkit.Build(t, "emit", "gcc", "-O2", "testdata/emit.c")
	for _, where := range []string{"private", "shared", "memfd", "file", "crowded"} {
		t.Run(where, func(t *testing.T) {
			profile := recordEmitted(t, nil, program, where)
			profile.RequireShare(t, 0.97, inEnter+`jit outer;jit inner(;called_back)?$`)
			profile.Matching(`called_back$`).RequireShare(t, 0.97, inEnter+`jit outer;jit inner;`)
		})
	}
}

func TestLeafWithoutFrame(t *testing.T) {
	program := testkit.Build(t, "emit", "gcc", "-O2", "testdata/emit.c")
	for _, where := range []string{"private", "crowded"} {
		recordEmitted(t, nil, program, "bare", where).RequireShare(t, 0.97, inEnter+`jit outer$`)
	}
}

// A trace has its stacks named as they come, as a long recording has, and so before this map is written.
func TestMapWrittenLate(t *testing.T) {
	program := testkit.Build(t, "emit", "gcc", "-O2", "testdata/emit.c")
	recordEmitted(t, []string{"--trace"}, program, "private").RequireShare(t, 0.97, inEnter+`jit outer;jit inner`)
}
