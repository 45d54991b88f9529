package symbolize

import (
	"debug/elf"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

var dNames = map[string]string{
	"_D4shop4Till5totalMFiZi":        "shop.Till.total",
	"_D4shop4Till5totalMxFiZi.cold":  "shop.Till.total",
	"_D4shop4Till6__ctorMFZCQvQs":    "shop.Till.this",
	"_D4shop5outerFiZ5innerMFZv":     "shop.outer.inner",
	"_D4shop__T3sumTAyaVii3ZQnFQlZi": "shop.sum!(immutable(char)[], 3).sum",
	"_Dmain":                         "D main",
	"_DYNAMIC":                       "_DYNAMIC",
	"_D4shop9short":                  "_D4shop9short",
	"_D4loopPQb":                     "_D4loopPQb",
}

func TestNamesFromD(t *testing.T) {
	for name, want := range dNames {
		if got := Demangle(name); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

var modifiersOfThis = regexp.MustCompile(`^( (const|immutable|shared|inout))+`)

// withoutParameters removes the lists of parameters from c++filt's text. A template's arguments, which follow "!", stay.
func withoutParameters(text string) string {
	var kept []byte
	for i := 0; i < len(text); i++ {
		if text[i] != '(' {
			kept = append(kept, text[i])
			continue
		}
		start := i
		for depth := 1; depth > 0 && i+1 < len(text); {
			i++
			depth += strings.Count(text[i:i+1], "(") - strings.Count(text[i:i+1], ")")
		}
		if text[start-1] == '!' || strings.HasSuffix(text[:i+1], ".this(this)") {
			kept = append(kept, text[start:i+1]...)
		} else {
			i += len(modifiersOfThis.FindString(text[i+1:]))
		}
	}
	return string(kept)
}

func TestNamesFromDEqualBinutils(t *testing.T) {
	libraries, _ := filepath.Glob("/usr/lib/x86_64-linux-gnu/libgphobos.so.*")
	if len(libraries) == 0 {
		testkit.Skip(t, "libgphobos is not installed")
	}
	library := must(elf.Open(libraries[0]))
	defer func() { _ = library.Close() }()
	var names []string
	for _, symbol := range must(library.DynamicSymbols()) {
		if isMangledByD(symbol.Name) {
			names = append(names, symbol.Name)
		}
	}
	filter := testkit.Command(t, "c++filt", "-s", "dlang")
	filter.Stdin = strings.NewReader(strings.Join(names, "\n") + "\n")
	compared, different, undecoded := 0, 0, 0
	for i, text := range strings.Split(string(must(filter.Output())), "\n")[:len(names)] {
		got, want := Demangle(names[i]), withoutParameters(text)
		if got == names[i] {
			undecoded++
			t.Logf("not decoded: %s", got)
		}
		// c++filt gives up on some names, and a bracket in a string misleads withoutParameters.
		if text == names[i] || strings.Count(text, "(") != strings.Count(text, ")") {
			continue
		}
		if compared++; got != want[:min(len(want), maxDemangledSize)] {
			if different++; different <= 10 {
				t.Errorf("%s\n got %s\nwant %s", names[i], got, want)
			}
		}
	}
	t.Logf("%d names, %d compared, %d different, %d not decoded", len(names), compared, different, undecoded)
	if compared < 10000 || undecoded > len(names)/1000 {
		t.Error("too few names were compared or decoded")
	}
}

func FuzzNamesFromD(f *testing.F) {
	for name := range dNames {
		f.Add(name)
	}
	f.Add("_D1a__T1bVAyaa2_6162VeeN1AP3VHiiA1i1i2S_D1cFDxFNaKiYvZvZQf" + strings.Repeat("HQbQd", 40))
	f.Fuzz(func(t *testing.T, name string) {
		if decoded, ok := demangleD(name); ok && len(decoded) > maxDemangledSize {
			t.Errorf("%d bytes", len(decoded))
		}
	})
}
