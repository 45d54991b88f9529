package jit_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// The file is looked for after the first such sample, so the first few go without it.
func TestJitdumpUnwindsCodeWithNoFramePointer(t *testing.T) {
	testkit.NeedRoot(t)
	program := testkit.Build(t, "dump", "gcc", "-O2", "testdata/dump.c")
	output := filepath.Join(t.TempDir(), "out.pb.gz")
	testkit.Run(t, testkit.Stackweave(t), "record", "-F", "499", "-o", output, "--", program, t.TempDir())
	parsed := testkit.ReadPprof(t, output)
	stacks := testkit.Folded{}
	for _, sample := range parsed.Sample {
		var calls []string
		for _, location := range slices.Backward(sample.Location) {
			for _, line := range slices.Backward(location.Line) {
				calls = append(calls, fmt.Sprintf("%s %s:%d", line.Function.Name, line.Function.Filename, line.Line))
			}
		}
		stacks[strings.Join(calls, ";")] += sample.Value[0]
	}
	stacks.RequireShare(t, 0.8, `^_start .*;main [^;]*;enter [^;]*;count down count\.jit:7`)
}
