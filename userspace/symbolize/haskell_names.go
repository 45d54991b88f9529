package symbolize

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// haskellName is a symbol of GHC's, taken apart and decoded.
type haskellName struct {
	unit, module, name string
	// internal marks a label from -fexpose-internal-symbols, which has no size and precedes the info table.
	internal bool
	// slow marks the entry that unpacks a function's arguments, which has no info table.
	slow bool
}

// parseHaskell takes apart [unit_]Module_name_kind, or _[unit_]Module_name_unique_kind.
func parseHaskell(symbol string) (parsed haskellName, ok bool) {
	symbol = strings.TrimSuffix(symbol, "$def") // LLVM
	symbol, parsed.slow = strings.CutSuffix(symbol, "_slow")
	if symbol, ok = strings.CutSuffix(symbol, "_info"); ok == parsed.slow {
		return parsed, false
	}
	symbol, parsed.internal = strings.CutPrefix(symbol, "_")
	symbol, constructor := strings.CutSuffix(symbol, "_con")
	parts := strings.Split(symbol, "_")
	for i := range parts {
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
	parsed.module, parsed.name = parts[0], parts[1]
	return parsed, isModule(parsed.module)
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
