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

// timeRange returns the range that the parameters "from" and "to" give, with a prefix before their names.
func (p parameters) timeRange(prefix string) (from, to time.Time, err error) {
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
	labels, err := filter.NewLabels(p.Values["label"])
	if err != nil {
		return picked, badRequest{err}
	}
	picked.Owner = labels.Accepts
	return picked, nil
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
