package symbolize

import (
	"testing"
	"unicode/utf8"

	"github.com/stackweave/stackweave/userspace/internal/hscode"
)

func TestHaskellSymbols(t *testing.T) {
	for symbol, want := range map[string]string{
		"Main_zdwfib_info": "main Main.$wfib",
		"containerszm0zi6zi4zi1_DataziMapziInternal_insert_info":  "containers-0.6.4.1 Data.Map.Internal.insert",
		"textzm2zi0zi2zm6kdTx3_DataziText_zzipWithzq_info$def":    "text-2.0.2 Data.Text.zipWith'",
		"JuicyPixelszm3zi3zi8zmAbC_CodecziPicture_readImage_info": "JuicyPixels-3.3.8 Codec.Picture.readImage",
		"base_GHCziBase_zgzgze_info":                              "base GHC.Base.>>=",
		"ghczmprim_GHCziTuple_Z3T_con_info":                       "ghc-prim GHC.Tuple.(,,)",
		"ghczmprim_GHCziTypes_ZC_con_info":                        "ghc-prim GHC.Types.:",
		"Main_z3bbUzuz0e9U_info":                                  "main Main.λ_é",
		"Main_con_info":                                           "main Main.con",
		"base_Control_con_info":                                   "base Control.con",
		"ZCMain_main_info":                                        "main :Main.main",
		"_Main_go_s4ii_info":                                      "main Main.go",
		"base_GHCziShow_zdwshowSignedInt_slow":                    "base GHC.Show.$wshowSignedInt",
		"_Grove_zdwwinnow_r1zV_entry":                             "main Grove.$wwinnow",
		"_textzm2zi0_DataziText_go_s1_entry":                      "text-2.0 Data.Text.go",
		"Shop_zdfldZCTillZCcash_info":                             "main Shop.cash",
		"Main_main_entry":                                         "",
		"s4ii_info":                                               "",
		"dl_iterate_info":                                         "",
		"Main_main_closure":                                       "",
		"Main_zx_info":                                            "",
		"Main_z_info":                                             "",
		"_info":                                                   "",
	} {
		got := ""
		if parsed, ok := parseHaskell(symbol); ok {
			got = packageOf(parsed.unit) + " " + parsed.module + "." + parsed.name
		}
		if got != want {
			t.Errorf("%s is %q, want %q", symbol, got, want)
		}
	}
}

func TestNamesOfInfoTables(t *testing.T) {
	for _, c := range []struct {
		table, label, want string
		symbols, internal  bool
	}{
		{table: "$wwinnow_r18y_info", label: "winnow", want: "$wwinnow", internal: true},
		{table: "sat_s18L_info", label: "prune", want: "sat", internal: true},
		{table: "$wprune_info", label: "prune", want: "$wprune"},
		{table: "get_result_info", label: "get_result", want: "get_result"},
		{table: "get_result_r1a_info", label: "get_result", want: "get_result", internal: true},
		{table: "prune_go1_info", want: "prune_go1"},
		{table: ":|_con_info", want: ":|"},
		{table: "Grove_zdwprune_info", label: "prune", want: "$wprune", symbols: true},
		{table: "r18y_info", label: "winnow", symbols: true, internal: true},
		{table: ".Ls18L_info", symbols: true, internal: true},
	} {
		got := parseTableName(hscode.Provenance{Table: c.table, Label: c.label, Module: "Grove", Symbols: c.symbols})
		if got.name != c.want || got.internal != c.internal || got.module != "Grove" {
			t.Errorf("%s is %+v", c.table, got)
		}
	}
}

func FuzzHaskellSymbol(f *testing.F) {
	f.Add("_basezm4_GHCziBase_z3bbUZ2H_s1_con_info")
	f.Fuzz(func(t *testing.T, symbol string) {
		if parsed, ok := parseHaskell(symbol); ok && (parsed.name == "" || !utf8.ValidString(parsed.module+parsed.name)) {
			t.Errorf("%q is %+v", symbol, parsed)
		}
	})
}
