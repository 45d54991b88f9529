package labels

import (
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/filter"
)

const (
	defaultPattern     = "(.*)"
	defaultSeparator   = ";"
	defaultReplacement = "$1"
	// maxPatternParts has room for a list of thousands of names.
	maxPatternParts = 256 << 10
)

var defaultRegex, _ = filter.CompileWhole(defaultPattern, maxPatternParts)

var actions = []string{
	"replace", "keep", "drop", "keepequal", "dropequal", "hashmod", "labelmap", "labeldrop", "labelkeep", "lowercase", "uppercase",
}

// RuleFields names the fields of a rule that hold one value.
var RuleFields = []string{"separator", "regex", "modulus", "target_label", "replacement", "action"}

// Rule is one entry of relabel_configs. Make one with NewRule, Set its fields, and Check it.
type Rule struct {
	// Line is where the rule stands in its file.
	Line int
	// Sources is the field source_labels.
	Sources []string

	action, separator, pattern, target, replacement string
	regex                                           *regexp.Regexp
	modulus                                         uint64
}

// NewRule returns a rule whose fields have their defaults.
func NewRule(line int) *Rule {
	return &Rule{
		Line: line, action: "replace", separator: defaultSeparator, replacement: defaultReplacement,
		pattern: defaultPattern, regex: defaultRegex,
	}
}

// Set sets one of the RuleFields.
func (r *Rule) Set(field, value string) (err error) {
	switch field {
	case "action":
		if r.action = strings.ToLower(value); !slices.Contains(actions, r.action) {
			return fmt.Errorf("%q is not one of %s", value, strings.Join(actions, ", "))
		}
	case "regex":
		r.pattern = value
		r.regex, err = filter.CompileWhole(value, maxPatternParts)
	case "modulus":
		if r.modulus, err = strconv.ParseUint(value, 0, 64); err != nil {
			return fmt.Errorf("%q is not a whole number", value)
		}
	case "separator":
		r.separator = value
	case "target_label":
		r.target = value
	case "replacement":
		r.replacement = value
	}
	return err
}

// Check refuses the combinations of fields that Prometheus refuses.
func (r *Rule) Check() error {
	is := func(actions ...string) bool { return slices.Contains(actions, r.action) }
	plain := r.modulus == 0 && r.separator == defaultSeparator && r.replacement == defaultReplacement
	switch {
	case r.target == "" && is("replace", "hashmod", "lowercase", "uppercase", "keepequal", "dropequal"):
		return fmt.Errorf("action %s needs a target_label", r.action)
	case r.modulus == 0 && is("hashmod"):
		return errors.New("action hashmod needs a modulus above zero")
	case r.replacement != defaultReplacement && is("lowercase", "uppercase"):
		return fmt.Errorf("action %s takes no replacement", r.action)
	case r.replacement == "" && is("labelmap"):
		return errors.New("action labelmap needs a replacement")
	case (!plain || r.pattern != defaultPattern) && is("keepequal", "dropequal"):
		return fmt.Errorf("action %s takes only source_labels and target_label", r.action)
	case (!plain || len(r.Sources) > 0 || r.target != "") && is("labeldrop", "labelkeep"):
		return fmt.Errorf("action %s takes only a regex", r.action)
	}
	return nil
}

// inputs returns the labels that the rule reads by name.
func (r *Rule) inputs() []string {
	if r.action == "keepequal" || r.action == "dropequal" {
		return append(slices.Clone(r.Sources), r.target)
	}
	return r.Sources
}

func (r *Rule) readsAny(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return slices.Contains(r.inputs(), name) || r.action == "labelmap" && r.regex.MatchString(name)
	})
}

// apply changes the labels, and reports whether the process is kept.
func (r *Rule) apply(labels set) bool {
	values := make([]string, len(r.Sources))
	for i, name := range r.Sources {
		values[i] = labels[name]
	}
	value := strings.Join(values, r.separator)
	switch r.action {
	case "keep", "drop":
		return r.regex.MatchString(value) == (r.action == "keep")
	case "keepequal", "dropequal":
		return (labels[r.target] == value) == (r.action == "keepequal")
	case "labelkeep", "labeldrop":
		maps.DeleteFunc(labels, func(name, _ string) bool { return r.regex.MatchString(name) == (r.action == "labeldrop") })
	case "labelmap":
		before := maps.Clone(labels)
		for _, name := range slices.Sorted(maps.Keys(before)) {
			if match := r.regex.FindStringSubmatchIndex(name); match != nil {
				r.expandInto(labels, r.replacement, name, match, before[name])
			}
		}
	case "replace":
		if match := r.regex.FindStringSubmatchIndex(value); match != nil {
			r.expandInto(labels, r.target, value, match, string(r.regex.ExpandString(nil, r.replacement, value, match)))
		}
	case "lowercase":
		labels.put(r.target, strings.ToLower(value))
	case "uppercase":
		labels.put(r.target, strings.ToUpper(value))
	case "hashmod":
		sum := md5.Sum([]byte(value))
		labels.put(r.target, strconv.FormatUint(binary.BigEndian.Uint64(sum[8:])%r.modulus, 10))
	}
	return true
}

// expandInto sets the label that a template names, unless the name comes out empty.
func (r *Rule) expandInto(labels set, template, matched string, match []int, value string) {
	if name := r.regex.ExpandString(nil, template, matched, match); len(name) > 0 && len(name) <= maxValueBytes {
		labels.put(strings.ToValidUTF8(string(name), "_"), value)
	}
}
