package flamegraph

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Compilers add these after a dot, to name a closure or a copy of a function.
var compilerSuffixes = []string{"func", "gowrap", "deferwrap", "isra", "constprop", "part", "cold", "llvm", "lto_priv", "abi"}

// ownLength returns how many characters at the end of a name are the function's own, and not its package, module or
// type. Neighbours tend to differ only there, so that is what a narrow box shows.
func ownLength(name string) int {
	if strings.Contains(name, "+0x") { // a place in a file
		return utf8.RuneCountInString(name)
	}
	start, nesting := 0, 0
	for i := range len(name) {
		switch name[i] {
		case '<', '(', '[', '{':
			nesting++
		case '>', ')', ']', '}':
			nesting--
		case '.', ':', '#':
			if nesting == 0 && startsName(name[i+1:]) {
				start = i + 1
			}
		}
	}
	return utf8.RuneCountInString(name[start:])
}

func startsName(text string) bool {
	word := strings.TrimSuffix(strings.TrimSuffix(text, "_[k]"), "~")
	if end := strings.IndexAny(word, ".:"); end >= 0 {
		word = word[:end]
	}
	word = strings.TrimRight(word, "0123456789")
	return word != "" && word[0] != '{' && !slices.Contains(compilerSuffixes, word)
}

// scriptFile is how a script's function ends: "Ledger.post (ledger.py)".
var scriptFile = regexp.MustCompile(` \([^()]+\.\w+\)$`)

// label fits a name into a box. It gives up a script's file first, and then its qualifiers, as FlameText.label does.
func label(name string, letters int) string {
	if letters < 3 {
		return ""
	}
	if utf8.RuneCountInString(name) > letters {
		name = scriptFile.ReplaceAllString(name, "")
	}
	runes := []rune(name)
	if len(runes) <= letters {
		return name
	}
	own := ownLength(name)
	if own < letters {
		return "…" + string(runes[len(runes)-letters+1:])
	}
	if runes = runes[len(runes)-own:]; own == letters {
		return string(runes)
	}
	return string(runes[:letters-1]) + "…"
}
