package agent

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/filter"
	"github.com/stackweave/stackweave/userspace/internal/labels"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxMatchers     = 32
	maxMatcherBytes = 4 << 10
	// maxMatcherParts is for all of a request's expressions, with their repeats written out.
	maxMatcherParts = 16 << 10
	maxRemembered   = 4096
)

// badRequest is the client's mistake.
type badRequest struct{ error }

func badRequestf(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

// parameters is a request's query string.
type parameters struct {
	url.Values
	// now is the one moment that all of the request's times are relative to.
	now time.Time
}

// parametersOf refuses parameters other than the known ones: a misspelt filter must not pass for no filter.
func parametersOf(r *http.Request, known ...string) (parameters, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return parameters{}, badRequest{err}
	}
	known = append(known, "event", "label")
	for name := range values {
		if !slices.Contains(known, name) {
			return parameters{}, badRequestf("unknown parameter %q: there are %s; filter with label=NAME=VALUE", name, strings.Join(known, ", "))
		}
	}
	return parametersIn(values), nil
}

func parametersIn(values url.Values) parameters {
	// The history counts in milliseconds, and the current one belongs to "until now".
	return parameters{values, time.Now().Add(time.Millisecond)}
}

// span returns the range that the parameters "from" and "to" give, with a prefix before their names.
func (p parameters) span(prefix string) (from, to time.Time, err error) {
	if from, err = p.moment(prefix+"from", "-5m"); err != nil {
		return from, to, err
	}
	if to, err = p.moment(prefix+"to", "now"); err == nil && !from.Before(to) {
		err = badRequestf("%sfrom must be before %sto", prefix, prefix)
	}
	return from, to, err
}

func (p parameters) moment(name, fallback string) (time.Time, error) {
	const firstInMilliseconds, lastInMilliseconds = 1e11, 1e14
	text := cmp.Or(p.Get(name), fallback)
	if text == "now" {
		return p.now, nil
	}
	if ago, relative := strings.CutPrefix(strings.TrimPrefix(text, "now"), "-"); relative {
		if duration, err := parseDuration(ago); err == nil {
			return p.now.Add(-duration), nil
		}
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil && number >= 0 && number < lastInMilliseconds {
		if number < firstInMilliseconds {
			number *= 1000
		}
		return time.UnixMilli(int64(number + 0.5)), nil
	}
	// A plus sign that was not escaped arrives as a space.
	if moment, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")); err == nil {
		return moment, nil
	}
	return time.Time{}, badRequestf("%s=%q: want now, a time ago such as -5m, Unix seconds or milliseconds, or RFC 3339", name, text)
}

func (p parameters) filter() (aggregate.Filter, error) {
	picked := aggregate.Filter{Event: cmp.Or(p.Get("event"), cpuEvent)}
	if len(p.Values["label"]) > maxMatchers {
		return picked, badRequestf("more than %d label filters", maxMatchers)
	}
	var matchers []matcher
	room := maxMatcherParts
	for _, text := range p.Values["label"] {
		m, err := parseMatcher(text, &room)
		if err != nil {
			return picked, badRequestf("label=%.100q: %w", text, err)
		}
		matchers = append(matchers, m)
	}
	picked.Owner = func(sample *stack.Sample) bool {
		return !slices.ContainsFunc(matchers, func(m matcher) bool { return !m.accepts(labelOf(m.name, sample)) })
	}
	return picked, nil
}

// labelOf takes comm from the sample, so that a process can be picked by its name whatever the rules did. The process's
// labels come before those that it could set by itself.
func labelOf(name string, sample *stack.Sample) string {
	switch name {
	case "comm":
		return sample.Process
	case "thread":
		return cmp.Or(sample.Labels[name], sample.Thread, sample.Context[name])
	}
	return cmp.Or(sample.Labels[name], sample.Context[name])
}

// detail returns what the parameter "by" asks to be kept apart.
func (p parameters) detail() (detail aggregate.Detail, err error) {
	for _, by := range p.Values["by"] {
		asked, known := map[string]aggregate.Detail{"thread": aggregate.Threads, "context": aggregate.Contexts}[by]
		if detail |= asked; !known {
			return 0, badRequestf("by=%.100q: want thread or context", by)
		}
	}
	return detail, nil
}

type matcher struct {
	name    string
	accepts func(value string) bool
}

func matcherName(text string) string {
	return strings.TrimSpace(text[:max(0, strings.IndexAny(text, "=!"))])
}

// parseMatcher takes NAME=VALUE, NAME!=VALUE, NAME=~REGEX and NAME!~REGEX. It takes an expression's parts from room.
func parseMatcher(text string, room *int) (matcher, error) {
	at := strings.IndexAny(text, "=!")
	if at <= 0 || len(text) > maxMatcherBytes {
		return matcher{}, errMatcher
	}
	name := matcherName(text)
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
			return matcher{name, func(value string) bool { return (value == operand) == want }}, nil
		}
		matches, err := compileMatcher(operand, room)
		return matcher{name, func(value string) bool { return matches(value) == want }}, err
	}
	return matcher{}, errMatcher
}

// compileMatcher returns a function that is not safe for concurrent use: it remembers its answers, since every file of
// the history asks about the same values.
func compileMatcher(pattern string, room *int) (func(string) bool, error) {
	parts, err := filter.Parts(pattern)
	if err != nil {
		return nil, err
	}
	if *room -= parts; *room < 0 {
		return nil, fmt.Errorf("the expressions have more than %d parts once their repeats are written out", maxMatcherParts)
	}
	expression, err := labels.CompileAnchored(pattern)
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

var errMatcher = fmt.Errorf("want NAME=VALUE, NAME!=VALUE, NAME=~REGEX or NAME!~REGEX, in at most %d bytes", maxMatcherBytes)
