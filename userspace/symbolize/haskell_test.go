package symbolize

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// The procedures are laid out as GHC's code generator does, 24 bytes each. An internal label is what
// -fexpose-internal-symbols adds, which Debian's GHC is too old for.
func TestHaskellCodeBetweenSymbols(t *testing.T) {
	const table, code = ".quad 0; .long 14, 0\n", ".fill 8, 1, 0x90\n"
	exported := func(name string) string {
		return table + ".globl " + name + "; " + name + ": " + code + ".size " + name + ", 8\n"
	}
	procedures := []struct{ text, want string }{
		{exported("Shop_open_info"), "Shop.open"},
		{table + code, "Shop.$wbill~"},
		{exported("Shop_zdwbill_info"), "Shop.$wbill"},
		{"_Shop_go_s4ii_info: " + table + code, "Shop.go"},
		{"_Shop_sat_s4ij_info: " + table + code, "Shop.close~"},
		{exported("Shop_close_info"), "Shop.close"},
		{exported("stg_takeMVarzh"), "takeMVar#"},
		{".fill 16, 1, 0x90\n.globl SSL_get_info; SSL_get_info: " + code + ".size SSL_get_info, 8\n", "SSL_get_info"},
	}
	var source strings.Builder
	for _, procedure := range procedures {
		source.WriteString(procedure.text)
	}
	path := filepath.Join(t.TempDir(), "shop.s")
	check(t, os.WriteFile(path, []byte(source.String()), 0o600))
	library := testkit.Build(t, "shop.so", "gcc", "-shared", "-nostdlib", path)
	file, first := open(t, library, Options{}), symbolsOf(library)["Shop_open_info"].Value
	for i, procedure := range procedures {
		if got := chain(locateAddress(file, first+24*uint64(i)+4)); got != procedure.want {
			t.Errorf("procedure %d is %s, want %s", i, got, procedure.want)
		}
	}
}
