package symbolize

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stackweave/stackweave/userspace/internal/hscode"
)

// haskellName is a symbol of GHC's, taken apart and decoded.
type haskellName struct {
	unit, module, name string
	// internal marks a label from -fexpose-internal-symbols, which has no size and precedes the info table.
	internal bool
	// slow marks the entry that unpacks a function's arguments, which has no info table.
	slow bool
	// copied marks a constructor's table that was copied for a use, and lies in another module than the constructor.
	copied bool
}

// parseHaskell takes apart [unit_]Module_name_kind, or _[unit_]Module_name_unique_kind.
func parseHaskell(symbol string) (parsed haskellName, ok bool) {
	symbol = strings.TrimSuffix(symbol, "$def") // LLVM
	symbol, parsed.slow = strings.CutSuffix(symbol, "_slow")
	symbol, parsed.internal = strings.CutPrefix(symbol, "_")
	if symbol, ok = strings.CutSuffix(symbol, "_info"); !ok && parsed.internal && !parsed.slow {
		symbol, ok = strings.CutSuffix(symbol, "_entry")
	}
	if ok == parsed.slow {
		return parsed, false
	}
	symbol, constructor := strings.CutSuffix(symbol, "_con")
	parts := strings.Split(symbol, "_")
	for i := range parts {
		if parsed.internal && i == len(parts)-1 && i > 0 {
			break // a unique is not encoded
		}
		if parts[i], ok = zDecode(parts[i]); !ok {
			return parsed, false
		}
	}
	if constructor && len(parts) < 3 && !isModule(parts[0]) || constructor && len(parts) == 1 {
		parts, constructor = append(parts, "con"), false // a function of that name
	}
	parsed.unit = "main"
	if !isModule(parts[0]) {
		parsed.unit, parts = parts[0], parts[1:]
	}
	// A constructor's table can be copied for each use, and then its symbol goes on to name the place.
	if wanted := len(parts) == 2 && !parsed.internal || len(parts) == 3 && parsed.internal || len(parts) > 2 && constructor; !wanted {
		return parsed, false
	}
	parsed.module, parsed.name, parsed.copied = parts[0], parts[1], constructor && len(parts) > 2
	// From GHC 9.8 on, a record's selector is "$fld:Constructor:field".
	if field := strings.SplitN(parsed.name, ":", 3); len(field) == 3 && field[0] == "$fld" && field[2] != "" {
		parsed.name = field[2]
	}
	return parsed, isModule(parsed.module)
}

// unique matches the end of an internal name, such as "go_s4ii". Before GHC 9.6 it is the whole of a table's name.
var unique = regexp.MustCompile(`(^|^\.L|_)[a-z][0-9A-Za-z]{2,11}$`)

// parseTableName takes apart the name that -finfo-table-map records: a symbol, or "$wgo_info" if it is exported, or else
// "$wgo_r1aB_info".
func parseTableName(p hscode.Provenance) haskellName {
	if parsed, ok := parseHaskell(p.Table); ok && (parsed.module == p.Module || parsed.module == ":"+p.Module) {
		return parsed
	}
	parsed := haskellName{module: p.Module, name: strings.TrimSuffix(p.Table, "_info")}
	if constructor, ok := strings.CutSuffix(parsed.name, "_con"); ok && (isModule(constructor) || strings.HasPrefix(constructor, ":")) {
		parsed.name = constructor
		return parsed
	}
	suffix := unique.FindString(parsed.name)
	// An exported name can end like a unique, as "get_result" does, but then it is in the label too.
	if suffix == "" || p.Label != "" && derivesFrom(parsed.name, p.Label) && !derivesFrom(strings.TrimSuffix(parsed.name, suffix), p.Label) {
		return parsed
	}
	if p.Symbols || suffix[0] == '_' && (suffix[1] == 'r' || suffix[1] == 's') {
		parsed.name, parsed.internal = strings.TrimSuffix(parsed.name, suffix), true
	}
	return parsed
}

// isAnonymous knows the name that GHC gives to every argument that it turns into a closure.
func isAnonymous(name string) bool { return name == "sat" }

// generated matches the local names that GHC makes up.
var generated = regexp.MustCompile(`^(sat|lvl|ds|wild|eta|ipv|fail|arg|\$j|\$d.*)\d*$`)

func isGenerated(name string) bool { return generated.MatchString(name) }

// derivesFrom reports whether the optimiser may have made a name from a binding: a worker, a copy or a part.
func derivesFrom(name, binding string) bool {
	for strings.HasPrefix(name, "$w") || strings.HasPrefix(name, "$s") {
		name = name[2:]
	}
	rest, ok := strings.CutPrefix(name, binding)
	return ok && (strings.Trim(rest, "0123456789") == "" || rest[0] == '_' || rest[0] == '.')
}

// isModule tells a module from a unit, which is in lower case or has a version. GHC's own root module is ":Main".
func isModule(text string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimPrefix(text, ":"))
	return unicode.IsUpper(first) && !strings.Contains(text, "-")
}

// packageOf cuts the hash from a unit, such as "text-2.0.2-6kdTx3", and keeps the version.
func packageOf(unit string) string {
	parts := strings.Split(unit, "-")
	for i, part := range parts {
		if i > 0 && strings.Trim(part, "0123456789.") == "" {
			return strings.Join(parts[:i+1], "-")
		}
	}
	return unit
}

// zDecode undoes the encoding by which GHC spells any name in letters and digits.
func zDecode(text string) (string, bool) {
	const (
		lowerCodes, lowerMeanings = "abcdeghilmnpqrstuvz", `&|^$=>#.<-!+'\/*_%z`
		upperCodes, upperMeanings = "LRMNCZ", "()[]:Z"
	)
	var decoded strings.Builder
	for text != "" {
		c := text[0]
		text = text[1:]
		codes, meanings, counted := lowerCodes, lowerMeanings, decodeCharacter
		switch {
		case c == 'Z':
			codes, meanings, counted = upperCodes, upperMeanings, decodeTuple
		case c != 'z':
			if c >= utf8.RuneSelf || !unicode.IsLetter(rune(c)) && !unicode.IsDigit(rune(c)) {
				return "", false
			}
			decoded.WriteByte(c)
			continue
		}
		if text == "" {
			return "", false
		}
		if i := strings.IndexByte(codes, text[0]); i >= 0 {
			decoded.WriteByte(meanings[i])
			text = text[1:]
			continue
		}
		meaning, rest, ok := counted(text)
		if !ok {
			return "", false
		}
		decoded.WriteString(meaning)
		text = rest
	}
	return decoded.String(), decoded.Len() > 0
}

// decodeCharacter reads a code point in hexadecimal, ended by U.
func decodeCharacter(text string) (meaning, rest string, ok bool) {
	digits, rest, ended := strings.Cut(text, "U")
	point, err := strconv.ParseUint(digits, 16, 21)
	return string(rune(point)), rest, ended && err == nil
}

// decodeTuple reads an arity, ended by T for a boxed tuple or H for an unboxed one.
func decodeTuple(text string) (meaning, rest string, ok bool) {
	end := strings.IndexAny(text, "TH")
	arity, err := strconv.ParseUint(text[:max(0, end)], 10, 7)
	if err != nil {
		return "", "", false
	}
	commas := strings.Repeat(",", max(0, int(arity)-1))
	if text[end] == 'H' {
		commas = "#" + commas + "#"
	}
	return "(" + commas + ")", text[end+1:], true
}
