package symbolize

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPerfMapFollowsItsFile(t *testing.T) {
	file := must(os.Create(filepath.Join(t.TempDir(), "perf.map")))
	defer func() { check(t, file.Close()) }()
	perfMap := NewPerfMap(file)
	step := func(text string, want map[uint64]string) {
		t.Helper()
		must(file.WriteString(text))
		for address, name := range want {
			if got := perfMap.Locate(address).Name(0); got != name {
				t.Errorf("after %.40q, %#x is named %q, want %q", text, address, got, name)
			}
		}
	}
	step("", map[uint64]string{0x1000: "0x1000"})
	step("1000 100 JS:*burn /a b.js:1\r\n0x2000 0x0010 int Shop.add(int)\nnonsense\n3000 10 hal",
		map[uint64]string{0x10ff: "JS:*burn /a b.js:1", 0x1100: "0x1100", 0x2000: "int Shop.add(int)", 0x3000: "hal"})
	step("f\n1010 10 inside\n1ff0 18 before\n", map[uint64]string{0x3000: "half", 0x1010: "inside", 0x1020: "JS:*burn /a b.js:1", 0x2000: "before", 0x2008: "int Shop.add(int)"})
	step("4000 10 "+strings.Repeat("x", maxPerfMapLine-8)+"5000 10 tail\n6000 10 next\n", map[uint64]string{0x5000: "0x5000", 0x6000: "next"})
	check(t, file.Truncate(0))
	must(file.Seek(0, 0))
	step("1000 8 rewritten\n", map[uint64]string{0x1000: "rewritten", 0x3000: "0x3000"})
	step(fmt.Sprintf("%*s", 4096-len("1000 8 rewritten\n"), "7000 10 cut_by_a_buf"), map[uint64]string{0x7000: "0x7000"})
}

func TestPerfMapKeepsTheNewestLines(t *testing.T) {
	var text []byte
	const lines = maxPerfMapEntries + 10
	for i := range lines {
		text = fmt.Appendf(text, "%x 1 f\n", i+1)
	}
	perfMap := NewPerfMap(bytes.NewReader(text))
	if oldest, newest := perfMap.Locate(1), perfMap.Locate(lines); len(oldest.Lines) > 0 || len(newest.Lines) == 0 {
		t.Errorf("the oldest is %s and the newest %s", oldest.Name(0), newest.Name(0))
	}
}

func FuzzPerfMap(f *testing.F) {
	f.Add([]byte("1000 100 a\n0x1010 0x10 b c\nffffffffffffffff 2 d\n"), uint64(0x1010))
	f.Fuzz(func(t *testing.T, text []byte, address uint64) {
		location := NewPerfMap(bytes.NewReader(text)).Locate(address)
		if len(location.Lines) > 0 && (address < location.FunctionStart || address >= location.FunctionEnd || !bytes.Contains(text, []byte(location.Lines[0].SystemName))) {
			t.Errorf("%#x is %+v", address, location)
		}
	})
}
