package events

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestSemaphoreIsUpFromExecWithEveryLinker(t *testing.T) {
	caller := testkit.TempFile(t, "caller.c", "int sells(void); int main(void) { return sells(); }\n")
	for _, c := range []struct{ linker, kind string }{
		{"lld", "-pie"}, {"lld", "-no-pie"}, {"lld", "-shared"}, {"mold", "-pie"}, {"mold", "-static"}, {"mold", "-shared"},
	} {
		t.Run(c.linker+c.kind, func(t *testing.T) {
			t.Parallel()
			flags := []string{"-O2", "-fPIC", "-fuse-ld=" + c.linker, c.kind, "testdata/semaphore.c"}
			if c.kind == "-shared" {
				flags = append(flags, "-DLIBRARY")
			}
			probed := testkit.Build(t, "shop", "clang-16", flags...)
			program := probed
			if c.kind == "-shared" {
				program = testkit.Build(t, "caller", "gcc", caller, probed)
			}
			event := "usdt:" + probed + ":shop:sale"
			if program == probed {
				all, _ := testkit.Record(t, "-e", event, "--", program)
				all.RequireTotal(t, 1000, "")
			}
			// A later load waits only briefly for its semaphore, which is not enough on a busy machine.
			all, _ := testkit.Record(t, "-e", event, "--", "env", "PATIENT=1", "sh", "-c", `"$0"; unshare -pf "$0"`, program)
			all.RequireTotal(t, 2000, "")
		})
	}
}
