package symbolize

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	// maxMangledSize bounds the demangler's time and recursion. A longer name is shown as it is spelled.
	maxMangledSize = 16 << 10
	// A demangled name is cut at 1<<maxDemangledBits bytes.
	maxDemangledBits = 12
)

// cloneMarks are what compilers append to the name of a copy or a part of a function.
var cloneMarks = []string{".cold", ".part", ".isra", ".constprop", ".lto_priv", ".localalias", ".llvm", ".__uniq", ".__part", ".specialized", ".warm"}

// Demangle returns the readable form of a symbol's name: C++, Rust and D names are decoded, and parameter lists,
// return types, hashes, symbol versions and the compiler's clone suffixes are left out.
func Demangle(systemName string) (name string) {
	name = withoutCloneMarks(withoutVersion(systemName))
	if !isMangled(name) || len(name) > maxMangledSize {
		return name
	}
	if isMangledByD(name) {
		if decoded, ok := demangleD(name); ok {
			return decoded
		}
		return name
	}
	if decoded, ok := demangleLegacyRust(name); ok {
		return decoded
	}
	defer func() { _ = recover() }() // a name that breaks the demangler stays as it is
	options := []demangle.Option{demangle.NoParams, demangle.NoEnclosingParams, demangle.NoABITags, demangle.MaxLength(maxDemangledBits)}
	if strings.HasPrefix(name, "_ZT") {
		// NoParams does not reach the function that a thunk leads to.
		tree, _ := demangle.ToAST(name, options...)
		if thunk, ok := tree.(*demangle.Special); ok {
			if target, ok := thunk.Val.(*demangle.Typed); ok {
				return demangle.ASTToString(&demangle.Special{Prefix: thunk.Prefix, Val: target.Name}, options...)
			}
		}
	}
	return demangle.Filter(name, options...)
}

func isMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R") || isMangledByD(name)
}

func withoutVersion(name string) string {
	if at := strings.IndexByte(name, '@'); at > 0 {
		return name[:at]
	}
	return name
}

func withoutCloneMarks(name string) string {
	for dot := 1; dot < len(name); dot++ {
		if name[dot] != '.' {
			continue
		}
		for _, mark := range cloneMarks {
			if rest, found := strings.CutPrefix(name[dot:], mark); found && (rest == "" || rest[0] == '.') {
				return name[:dot]
			}
		}
	}
	return name
}
