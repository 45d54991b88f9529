package namecache

import (
	"os"
	"reflect"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

func TestANameFromASymbolTableIsLookedUpOnce(t *testing.T) {
	source := testkit.TempFile(t, "two.s", ".globl named; .type named, @function; named: ret; .size named, 1; nop\n")
	descriptor, err := os.Open(testkit.Build(t, "libtwo.so", "gcc", "-shared", "-nostdlib", source))
	check(t, err)
	file, err := object.Open(descriptor, "/lib/libtwo.so", symbolize.Options{})
	check(t, err)
	defer file.Close()
	named, root := file.ELF.Section(".text").Offset, directory(t)
	offsets := []uint64{named, named + 1}
	want := file.Symbols.LocateAll(offsets)
	if want[0].Name(0) != "named" || len(want[1].Lines) != 0 {
		t.Fatalf("the file has %s and %s", want[0].Name(0), want[1].Name(0))
	}
	for restarts := range int64(2) {
		cache := New(root, 1<<20)
		if got := cache.Log(key(1)).LocateAll(file.Symbols, offsets, func() bool { return true }); !reflect.DeepEqual(got, want) || cache.Hits() != restarts {
			t.Errorf("after %d restarts, %d came from the cache: %+v, %+v", restarts, cache.Hits(), got[0], got[1])
		}
	}
}
