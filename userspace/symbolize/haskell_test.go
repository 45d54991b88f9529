package symbolize

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/stack"
)

// shop builds testdata/shop.s as a library. It returns that, and the address of each "# is NAME" in it.
func shop(t *testing.T, flags ...string) (library string, marks map[uint64]string) {
	t.Helper()
	var names []string
	source := regexp.MustCompile(`# is .*`).ReplaceAllStringFunc(string(must(os.ReadFile("testdata/shop.s"))), func(mark string) string {
		names = append(names, strings.TrimPrefix(mark, "# is "))
		return "mark" + strings.Repeat("x", len(names)) + ": nop"
	})
	path := testkit.TempFile(t, "shop.s", source)
	marked := testkit.Build(t, "marked.so", "gcc", append(flags, "-shared", "-nostdlib", path)...)
	symbols := symbolsOf(marked)
	marks = map[uint64]string{}
	for i, name := range names {
		marks[symbols["mark"+strings.Repeat("x", i+1)].Value] = name
	}
	library = filepath.Join(t.TempDir(), "shop.so")
	testkit.Run(t, "objcopy", "--wildcard", "--strip-symbol=mark*", marked, library)
	return library, marks
}

// requireShopNames checks the name at each mark: in column 0 the plain one, and in column 1 that with -finfo-table-map.
func requireShopNames(t *testing.T, library string, marks map[uint64]string, column int) {
	t.Helper()
	file := open(t, library, Options{})
	for address, names := range marks {
		choices := strings.Fields(names)
		location, want := locateAddress(file, address), choices[min(column, len(choices)-1)]
		got := regexp.MustCompile(`\+0x[0-9a-f]+$`).ReplaceAllString(location.Name(0), "+")
		if len(location.Lines) > 0 && location.Lines[0].Line != 0 {
			got += "@" + location.Lines[0].File
		}
		if got != want {
			t.Errorf("%#x is %s, want %s", address, got, want)
		}
	}
}

func TestHaskellCodeBetweenSymbols(t *testing.T) {
	library, marks := shop(t)
	requireShopNames(t, library, marks, 0)
}

// The same bytes are a function only beside GHC's runtime. Ciphers in assembly keep such tables in their text.
func TestDataAmongAssemblyIsNoHaskell(t *testing.T) {
	const source = ".text\n.p2align 3\n.long 5, 1, 0, 0, 14, 0\n.Lcode: jmp *(%rbp)\n.section .rodata\n"
	for rest, want := range map[string]bool{
		`.asciz "a cipher"`: false, `.asciz " [(\"GHC RTS\", \"YES\")"`: true, ".data\n.quad stg_upd_frame_info": true,
	} {
		library := testkit.Build(t, "lib.so", "gcc", "-s", "-shared", "-nostdlib", testkit.TempFile(t, "lib.s", source+rest+"\n"))
		file := open(t, library, Options{})
		location := locateAddress(file, file.binary.Section(".text").Addr+24)
		if (location.Kind == stack.Haskell) != want || (location.FunctionEnd != 0) != want {
			t.Errorf("with %q the code is of kind %v, and ends at %#x", rest, location.Kind, location.FunctionEnd)
		}
	}
}

// One linker writes relative addresses in place, and the other leaves them to the loader.
func TestHaskellInfoTableMapOfALibrary(t *testing.T) {
	testkit.Need(t, "ld.lld-16")
	for _, linker := range [][]string{nil, strings.Fields(useLLD)} {
		library, marks := shop(t, append(linker, "-Wa,--defsym,IPE=1")...)
		requireShopNames(t, library, marks, 1)
	}
}
