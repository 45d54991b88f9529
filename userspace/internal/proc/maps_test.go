package proc

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// FuzzMaps requires what Find relies on, and that mappings come back from the kernel's format as they went in.
func FuzzMaps(f *testing.F) {
	f.Add("1000-3000 r-xp 00002000 fe:01 77   /a b\\012c (deleted)\n2000-4000 rw-p 00000000 00:00 0 \n5000-6000 ---p 0 0:0 0 [vdso]\n")
	f.Fuzz(func(t *testing.T, text string) {
		mappings, _ := parseMaps(strings.NewReader(text), false)
		var again strings.Builder
		for i, m := range mappings {
			if m.Start >= m.End || Find(mappings, m.Start) != &mappings[i] || Find(mappings, m.End-1) != &mappings[i] {
				t.Fatalf("mapping %d of %+v is not found", i, mappings)
			}
			fmt.Fprintf(&again, "%x-%x r--p %08x 00:00 %d \n", m.Start, m.End, m.Offset, m.Inode)
		}
		back, err := parseMaps(strings.NewReader(again.String()), false)
		if !slices.EqualFunc(mappings, back, func(a, b Mapping) bool {
			return a.Start == b.Start && a.End == b.End && a.Offset == b.Offset && a.Inode == b.Inode
		}) {
			t.Errorf("%+v came back as %+v, %v", mappings, back, err)
		}
	})
}
