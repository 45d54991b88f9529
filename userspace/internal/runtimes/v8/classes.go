package v8

import (
	"slices"
	"strings"
)

// V8 keeps no link from a method to its class, so the source is scanned for them.

const maxNesting, maxMembers = 4096, 1 << 20

// class is a class's name, and where that stands.
type class struct {
	name   string
	offset int
}

// member is an opening parenthesis right in the body of a class, where V8 takes a method to start.
type member struct {
	offset int32
	class  *class
}

// token is a word, a single character, or a whole literal.
type token struct{ start, end int }

// bracket is one that is open. heading is a class whose body is the next brace within it.
type bracket struct {
	closer        uint16
	body, heading *class
}

// endsSubstitution stands for the brace that leads back into a template.
const endsSubstitution = '`'

type scanner struct {
	text []uint16
	at   int
	// recent holds the latest token first.
	recent  [3]token
	open    []bracket
	members []member
}

// findMembers returns none if the brackets do not pair, as when a regular expression was taken for a division.
func findMembers(text []uint16) []member {
	s := scanner{text: text, open: []bracket{{}}}
	if s.has("#!") {
		s.skipLine()
	}
	for s.at < len(text) {
		if !s.next() || len(s.open) > maxNesting || len(s.members) > maxMembers {
			return nil
		}
	}
	if len(s.open) != 1 {
		return nil
	}
	return slices.Clip(s.members)
}

func isInWord(unit uint16) bool {
	lower := unit | 0x20
	return 'a' <= lower && lower <= 'z' || '0' <= unit && unit <= '9' || unit == '_' || unit == '$' || unit == '\\' || unit > 0xa0 && !isSpace(unit)
}

func isSpace(unit uint16) bool {
	return unit <= ' ' || unit == 0xa0 || unit == 0xfeff || isLineEnd(unit)
}

func equals(units []uint16, text string) bool {
	return slices.EqualFunc(units, []byte(text), func(unit uint16, b byte) bool { return unit == uint16(b) })
}

func (s *scanner) has(text string) bool {
	return equals(s.text[s.at:min(s.at+len(text), len(s.text))], text)
}

func (s *scanner) is(t token, text string) bool {
	return t.end-t.start == len(text) && equals(s.text[t.start:t.end], text)
}

func (s *scanner) skipLine() {
	for s.at < len(s.text) && !isLineEnd(s.text[s.at]) {
		s.at++
	}
}

// next takes a token, a comment or a space, and reports whether that could be JavaScript.
func (s *scanner) next() bool {
	start, unit, ok := s.at, s.text[s.at], true
	switch {
	case isSpace(unit):
		s.at++
		return true
	case unit == '/' && s.has("//"):
		s.skipLine()
		return true
	case unit == '/' && s.has("/*"):
		for s.at += 2; s.at < len(s.text) && (s.text[s.at] != '*' || !s.has("*/")); {
			s.at++
		}
		s.at += 2
		return true
	case isInWord(unit):
		for s.at < len(s.text) && isInWord(s.text[s.at]) {
			s.at++
		}
	case unit == '"' || unit == '\'' || unit == '/' && s.expectsValue():
		ok = s.skipQuoted(unit)
	case unit == '`':
		s.skipTemplate()
	default:
		s.at++
	}
	current := token{start, min(s.at, len(s.text))}
	s.noteClass(current)
	if current.end == start+1 {
		ok = ok && s.pair(unit, start)
		current.end = min(s.at, len(s.text))
	}
	s.recent = [...]token{current, s.recent[0], s.recent[1]}
	return ok
}

var beforeValues = []string{"return", "typeof", "case", "in", "of", "void", "delete", "throw", "else", "do", "yield", "await", "instanceof", "new"}

// expectsValue tells a regular expression from a division by the token before.
func (s *scanner) expectsValue() bool {
	last := s.recent[0]
	if last.end == 0 {
		return true
	}
	unit := s.text[last.end-1]
	if isInWord(unit) {
		return !s.is(s.recent[1], ".") && slices.ContainsFunc(beforeValues, func(keyword string) bool { return s.is(last, keyword) })
	}
	isPostfix := (unit == '+' || unit == '-') && last.start > 0 && s.text[last.start-1] == unit
	return !isPostfix && !strings.ContainsRune(")]\"'`", rune(unit)) && (unit != '/' || last.end-last.start == 1)
}

// skipQuoted passes a string or a regular expression, which ends on its own line.
func (s *scanner) skipQuoted(quote uint16) bool {
	inSet := false
	for s.at++; s.at < len(s.text) && s.text[s.at] != '\n'; s.at++ {
		switch unit := s.text[s.at]; {
		case unit == '\\' && s.has("\\\r\n"):
			s.at += 2
		case unit == '\\':
			s.at++
		case quote == '/' && (unit == '[' || unit == ']'):
			inSet = unit == '['
		case unit == quote && !inSet:
			s.at++
			return true
		}
	}
	return false
}

// skipTemplate passes one character, and then the text up to a template's end or its next substitution.
func (s *scanner) skipTemplate() {
	for s.at++; s.at < len(s.text) && s.text[s.at] != '`'; s.at++ {
		if s.text[s.at] == '\\' {
			s.at++
		} else if s.text[s.at] == '$' && s.has("${") {
			s.open = append(s.open, bracket{closer: endsSubstitution})
			s.at++
			break
		}
	}
	s.at++
}

// noteClass looks at the token after the word "class". A class with no name gets the one that it is assigned to.
func (s *scanner) noteClass(current token) {
	if !s.is(s.recent[0], "class") || s.is(s.recent[1], ".") {
		return
	}
	name := current
	if s.is(current, "{") || s.is(current, "extends") {
		if name = (token{}); s.is(s.recent[1], "=") {
			name = s.recent[2]
		}
	} else if !isInWord(s.text[current.start]) || s.open[len(s.open)-1].body != nil && !s.is(s.recent[1], "=") {
		return // a property or a field that has this name
	}
	found := &class{offset: name.start}
	if name.end > name.start && isInWord(s.text[name.start]) {
		found.name = decode(s.text[name.start:min(name.end, name.start+maxNameLength)])
	}
	s.open[len(s.open)-1].heading = found
}

func (s *scanner) pair(unit uint16, offset int) bool {
	inner := &s.open[len(s.open)-1]
	switch unit {
	case '(':
		if inner.body != nil && inner.body.name != "" {
			s.members = append(s.members, member{int32(offset), inner.body})
		}
		s.open = append(s.open, bracket{closer: ')'})
	case '[':
		s.open = append(s.open, bracket{closer: ']'})
	case '{':
		body := inner.heading
		inner.heading = nil
		s.open = append(s.open, bracket{closer: '}', body: body})
	case ')', ']', '}':
		inTemplate := unit == '}' && inner.closer == endsSubstitution
		if inner.closer != unit && !inTemplate {
			return false
		}
		if s.open = s.open[:len(s.open)-1]; inTemplate {
			s.at--
			s.skipTemplate()
		}
	}
	return true
}
