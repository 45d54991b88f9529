package v8_test

import (
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// With the runtime turned off, Node stands for any JIT that writes a jitdump file.
func TestJitdumpGivesNames(t *testing.T) {
	n := inPath(t)
	script, _ := filepath.Abs(chains)
	profile, _ := testkit.Record(t, "-F", "997", "--runtimes=none", "--", "sh", "-c", `cd "$0" && exec "$@"`, t.TempDir(),
		string(n), "--perf-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining", script, "unicode", "0.5")
	profile.RequireShare(t, 0.3, `;[^;]*größe [^;]*;[^;]*计算 [^;]*;[^;]*spin [^;]*chains\.js`)
}
