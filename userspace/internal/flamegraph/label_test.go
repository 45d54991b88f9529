package flamegraph

import "testing"

func TestANarrowBoxKeepsTheFunctionsOwnName(t *testing.T) {
	for name, want := range map[string]string{
		"GHC.CString.unpackCString#~":           "unpackCStr…",
		"main":                                  "main",
		"go/printer.(*printer).expr":            "…nter).expr",
		"go/parser.(*parser).parseStmtList":     "parseStmtL…",
		"main.gofmtMain.func3.1":                "gofmtMain.…",
		"shop::Till<std::string>::add":          "…ring>::add",
		"shop::sum_of_all<std::string>":         "sum_of_all…",
		"mill::grind_it::{{closure}}":           "grind_it::…",
		"Data.Map.Internal.insertWith~":         "insertWith~",
		"copy_page_range.isra.0_[k]":            "copy_page_…",
		"copy_page_range.cold_[k]":              "copy_page_…",
		"liblzma.so.5.4.1+0x159c0":              "liblzma.so…",
		"[incomplete: no table]":                "[incomplet…",
		"Ledger.post (ledger.py)":               "Ledger.post",
		"Orchard::Farm#plough_it_all (farm.rb)": "plough_it_…",
	} {
		if got := label(name, 11); got != want {
			t.Errorf("%s is shown as %s, want %s", name, got, want)
		}
	}
}
