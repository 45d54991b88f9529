package symbolize

import (
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestKernelAgreesWithKallsyms(t *testing.T) {
	testkit.NeedRoot(t)
	kernel := NewKernel()
	defer kernel.Close()
	if name := kernel.Locate(0x1234).Name(0); name != "0x1234_[k]" {
		t.Errorf("an address outside the kernel is named %s", name)
	}
	if _, asksKernel := kernel.source.(*symbolPrinter); !asksKernel {
		_, err := newSymbolPrinter()
		t.Fatal(err)
	}
	list, compared := &kallsyms{path: "/proc/kallsyms"}, 0
	if list.load(); len(list.entries) == 0 {
		testkit.Skip(t, "kernel.kptr_restrict hides the addresses in /proc/kallsyms")
	}
	for i, entry := range list.entries {
		want, module, isCode := list.search(entry.start)
		// Other programs' BPF code and modules come and go; our own program is certain to be there.
		ours := strings.HasSuffix(want.name, "_name_address")
		if !isCode || !ours && (module != "" || i%50 != 0) || want.name == "_etext" || want.name == "_einittext" {
			continue
		}
		got := kernel.Locate(entry.start)
		if len(got.Lines) == 0 && ours {
			continue
		}
		if compared++; len(got.Lines) == 0 || got.Lines[0].SystemName != want.name || got.FunctionStart != entry.start || ours && got.Object.Path != "[bpf]" {
			t.Errorf("%s at %#x is %+v", want.name, entry.start, got)
		}
	}
	if compared < 200 {
		t.Errorf("only %d symbols were compared", compared)
	}
}

func TestKallsyms(t *testing.T) {
	path := testkit.TempFile(t, "kallsyms", `0000000000000000 A per_cpu_start
ffffffff81000000 T startup_64
ffffffff81000000 T _stext
ffffffff81000100 t walk.isra.0
ffffffff81000200 D table
ffffffffc0002000 t bpf_prog_0123456789abcdef_count	[bpf]
ffffffffc0001000 t xfs_read	[xfs]
`)
	kernel := NewKernel()
	kernel.source = &kallsyms{path: path}
	for address, want := range map[uint64]string{0xffffffff81000010: "startup_64_[k]", 0xffffffff810001ff: "walk_[k]", 0xffffffff81000200: "0xffffffff81000200_[k]",
		0xffffffffc0001004: "xfs_read_[k]", 0xffffffffc0002004: "bpf_prog_0123456789abcdef_count_[k]", 0xffffffffc0902000: "0xffffffffc0902000_[k]"} {
		if got := kernel.Locate(address).Name(0); got != want {
			t.Errorf("%#x is named %s, want %s", address, got, want)
		}
	}
	if object := kernel.Locate(0xffffffffc0001004).Object; object.Path != "[xfs]" {
		t.Errorf("xfs_read is in %s", object.Path)
	}
	found, module, _ := parsePrinted([]byte("xfs_read+0x4/0x90 [xfs]\x00junk"), 0x1004)
	if found != (symbol{name: "xfs_read", start: 0x1000, end: 0x1090}) || module != "xfs" {
		t.Errorf("parsed %+v in %q", found, module)
	}
}
