package memory

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestReturnedValue(t *testing.T) {
	t.Parallel()
	t.Run("c", func(t *testing.T) {
		read, _ := testkit.Record(t, "-e", "uretprobe:libc:read", "--weight", "retval", "--", "sh", "-c", "head -c 12345 /dev/zero | cat >/dev/null")
		read.RequireTotal(t, 12345, "^head;")
		read.RequireComplete(t, 0.99)
	})
	t.Run("past exceptions", func(t *testing.T) {
		program := build(t, "g++", "service.cc", "", "-freorder-blocks-and-partition")
		halves, _ := testkit.Record(t, "-e", "uretprobe:"+program+":halve", "--weight", "retval:count", "--", program, "throw")
		halves.RequireTotal(t, 49*50/2, ";main;halve$")
	})
	t.Run("on a stack that moves", func(t *testing.T) {
		program := testkit.Build(t, "deep", "go", "testdata/deep.go")
		depths, _ := testkit.Record(t, "-e", "uretprobe:"+program+":main.descend", "--weight", "retval:count", "--", program)
		depths.RequireTotal(t, 300*301/2, ";main.main;main.descend")
	})
}
