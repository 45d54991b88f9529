package filter

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxConditions     = 32
	maxConditionBytes = 4 << 10
	// maxConditionParts is for all of a filter's expressions, with their repeats written out.
	maxConditionParts = 16 << 10
	maxRemembered     = 4096
)

// Labels picks samples by their labels. A nil one picks all. It is not safe for concurrent use.
type Labels struct{ conditions []condition }

// NewLabels compiles conditions that must all hold. It returns nil for none. An error begins with "label", the name of
// the flag and of the parameter.
func NewLabels(texts []string) (*Labels, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	if len(texts) > maxConditions {
		return nil, fmt.Errorf("label: more than %d label filters", maxConditions)
	}
	l, room := &Labels{}, maxConditionParts
	for _, text := range texts {
		c, err := parseCondition(text, &room)
		if err != nil {
			return nil, fmt.Errorf("label=%.100q: %w", text, err)
		}
		l.conditions = append(l.conditions, c)
	}
	return l, nil
}

// Accepts judges a sample by its owner and context alone.
func (l *Labels) Accepts(sample *stack.Sample) bool {
	return l == nil || !slices.ContainsFunc(l.conditions, func(c condition) bool { return !c.accepts(LabelOf(c.name, sample)) })
}

// LabelOf returns the value of a sample's label. It takes comm from the sample, so that a process can be picked by its
// name whatever the rules did. The process's labels come before its context, which it sets by itself.
func LabelOf(name string, sample *stack.Sample) string {
	switch name {
	case "comm":
		return sample.Process
	case "thread":
		return cmp.Or(sample.Labels[name], sample.Thread, sample.Context[name])
	}
	return cmp.Or(sample.Labels[name], sample.Context[name])
}

// LabelNames yields the names that LabelOf knows for a sample. One may come twice.
func LabelNames(sample *stack.Sample) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield("comm") || sample.Thread != "" && !yield("thread") {
			return
		}
		for _, labels := range []map[string]string{sample.Labels, sample.Context} {
			for name := range labels {
				if !yield(name) {
					return
				}
			}
		}
	}
}

type condition struct {
	name    string
	accepts func(value string) bool
}

// LabelIn returns the name of the label that a condition is about.
func LabelIn(text string) string {
	return strings.TrimSpace(text[:max(0, strings.IndexAny(text, "=!"))])
}

// parseCondition takes NAME=VALUE, NAME!=VALUE, NAME=~REGEX and NAME!~REGEX. It takes an expression's parts from room.
func parseCondition(text string, room *int) (condition, error) {
	at := strings.IndexAny(text, "=!")
	if at <= 0 || len(text) > maxConditionBytes {
		return condition{}, errCondition
	}
	name := LabelIn(text)
	for _, operator := range []string{"=~", "!~", "!=", "="} {
		operand, found := strings.CutPrefix(text[at:], operator)
		if !found {
			continue
		}
		if unquoted, err := strconv.Unquote(operand); err == nil && operand[0] == '"' {
			operand = unquoted
		}
		want := operator[0] != '!'
		if !strings.HasSuffix(operator, "~") {
			return condition{name, func(value string) bool { return (value == operand) == want }}, nil
		}
		matches, err := compileCondition(operand, room)
		return condition{name, func(value string) bool { return matches(value) == want }}, err
	}
	return condition{}, errCondition
}

// compileCondition returns a function that is not safe for concurrent use: it remembers its answers, since every file of
// the history asks about the same values.
func compileCondition(pattern string, room *int) (func(string) bool, error) {
	parts, err := measure(pattern, maxConditionParts)
	if err != nil {
		return nil, err
	}
	if *room -= parts; *room < 0 {
		return nil, fmt.Errorf("the expressions have more than %d parts once their repeats are written out", maxConditionParts)
	}
	expression, err := CompileWhole(pattern, parts)
	remembered := map[string]bool{}
	return func(value string) bool {
		matches, known := remembered[value]
		if !known {
			if matches = expression.MatchString(value); len(remembered) < maxRemembered {
				remembered[value] = matches
			}
		}
		return matches
	}, err
}

var errCondition = fmt.Errorf("want NAME=VALUE, NAME!=VALUE, NAME=~REGEX or NAME!~REGEX, in at most %d bytes", maxConditionBytes)
