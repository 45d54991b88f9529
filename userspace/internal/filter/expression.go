package filter

import (
	"fmt"
	"regexp"
	"regexp/syntax"
)

// The limits on an expression. Matching costs a step for each of its parts at each byte of a name.
const (
	maxExpressionBytes = 8 << 10
	maxExpressionParts = 8 << 10
)

// Compile compiles an expression that comes from a request or a file, or returns nil for an empty one.
func Compile(expression string) (*regexp.Regexp, error) {
	if expression == "" {
		return nil, nil
	}
	if len(expression) > maxExpressionBytes {
		return nil, fmt.Errorf("the expression is longer than %d bytes", maxExpressionBytes)
	}
	if _, err := measure(expression, maxExpressionParts); err != nil {
		return nil, err
	}
	return regexp.Compile(expression)
}

// CompileWhole compiles an expression that has to match a whole value, if it has at most so many parts.
func CompileWhole(expression string, maxParts int) (*regexp.Regexp, error) {
	// By itself first, so that an error quotes what the user wrote, and no ")" can close the group below.
	if _, err := measure(expression, maxParts); err != nil {
		return nil, err
	}
	return regexp.Compile("^(?s:" + expression + ")$")
}

// measure returns the size of an expression with its repeats written out, which is what compiling it would cost.
func measure(expression string, maxParts int) (int, error) {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return 0, err
	}
	count := parts(parsed)
	if count > maxParts {
		return 0, fmt.Errorf("the expression has more than %d parts once its repeats are written out", maxParts)
	}
	return count, nil
}

// parts cannot overflow or run deep: the parser bounds both nesting and repeats.
func parts(expression *syntax.Regexp) int {
	count := 1
	if expression.Op == syntax.OpLiteral {
		count = len(expression.Rune)
	}
	for _, sub := range expression.Sub {
		count += parts(sub)
	}
	if expression.Op == syntax.OpRepeat {
		count *= max(1, expression.Min, expression.Max)
	}
	return count
}
