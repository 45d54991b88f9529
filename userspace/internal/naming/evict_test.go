package naming

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

func TestAPerfMapCountsTowardsTheLimit(t *testing.T) {
	const functions, limit = 100_000, 1 << 20
	var lines strings.Builder
	for i := range functions {
		fmt.Fprintf(&lines, "%x 10 f%d\n", 0x1000+0x10*i, i)
	}
	path := fmt.Sprintf("/tmp/perf-%d.map", os.Getpid())
	if err := os.WriteFile(path, []byte(lines.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.Remove(path) }()
	files := NewFiles(Options{Runtimes: all.List, Limit: limit})
	defer files.Close()
	namer, process := NewNamer(files, runtimes.Options{}), files.NewProcess(os.Getpid())
	defer namer.Close()
	defer process.Close()
	process.ExpectAddresses()()
	for range 2 {
		request := Request{Stack: &Stack{Frames: []source.Frame{source.AddressFrame(0x1074)}}, Process: process, Hits: 1}
		if name := namer.Name([]Request{request})[0][0].Name(0); name != "f7" {
			t.Fatalf("the function is %s", name)
		}
		for _, isUsed := range []bool{true, false} {
			if files.TrimSymbols(process); (files.symbolBytes.Load() > limit) != isUsed {
				t.Fatalf("%d bytes are held of a map that is in use: %v", files.symbolBytes.Load(), isUsed)
			}
		}
	}
}
