package symbolize

import (
	"strconv"
	"strings"
)

var rustEscapes = map[string]rune{"SP": '@', "BP": '*', "RF": '&', "LT": '<', "GT": '>', "LP": '(', "RP": ')', "C": ','}

// demangleLegacyRust decodes "_ZN", identifiers with their lengths, a hash and "E". The demangling library does too,
// but takes a leading underscore off every identifier.
func demangleLegacyRust(name string) (string, bool) {
	const hashSize = len("17h0123456789abcdefE")
	end := strings.LastIndex(name, "17h")
	if !strings.HasPrefix(name, "_ZN") || end <= len("_ZN") || end+hashSize > len(name) {
		return "", false
	}
	hash, suffix := name[end+len("17h"):end+hashSize], name[end+hashSize:]
	if strings.TrimLeft(hash, "0123456789abcdef") != "E" || suffix != "" && suffix[0] != '.' {
		return "", false
	}
	var path []string
	for rest := name[len("_ZN"):end]; rest != ""; {
		after := strings.TrimLeft(rest, "0123456789")
		size, err := strconv.Atoi(rest[:len(rest)-len(after)])
		if err != nil || size > len(after) {
			return "", false
		}
		path, rest = append(path, unescapeRust(after[:size])), after[size:]
	}
	return strings.Join(path, "::"), true
}

func unescapeRust(identifier string) string {
	if strings.HasPrefix(identifier, "_$") {
		identifier = identifier[1:]
	}
	var text strings.Builder
	// Every second part lies between two dollar signs.
	for i, part := range strings.Split(identifier, "$") {
		if i%2 == 0 {
			text.WriteString(strings.ReplaceAll(part, "..", "::"))
		} else if char, known := rustEscapes[part]; known {
			text.WriteRune(char)
		} else if code, err := strconv.ParseUint(strings.TrimPrefix(part, "u"), 16, 21); err == nil && part[0] == 'u' {
			text.WriteRune(rune(code))
		} else {
			return identifier
		}
	}
	return text.String()
}
