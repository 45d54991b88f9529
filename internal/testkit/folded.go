package testkit

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Folded maps each folded stack to its value.
type Folded map[string]int64

// ReadFolded reads a folded file.
func ReadFolded(t testing.TB, path string) Folded {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	folded := Folded{}
	for line := range strings.Lines(string(text)) {
		space := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseInt(strings.TrimSpace(line[space+1:]), 10, 64)
		if err != nil || space < 0 {
			t.Fatalf("not a folded line: %q", line)
		}
		folded[line[:space]] += value
	}
	return folded
}

// Record runs "stackweave record" with the arguments, and returns the profile and the summary.
func Record(t testing.TB, args ...string) (profile Folded, summary string) {
	t.Helper()
	NeedRoot(t)
	output := filepath.Join(t.TempDir(), "profile.folded")
	_, summary = Run(t, Stackweave(t), append([]string{"record", "-o", output}, args...)...)
	// A program that the kernel refuses must not pass for one that works.
	if strings.Contains(summary, "without BPF") {
		t.Fatal(summary)
	}
	return ReadFolded(t, output), summary
}

// Total is the sum of all values.
func (f Folded) Total() (total int64) {
	for _, value := range f {
		total += value
	}
	return total
}

// Matching returns the stacks that match a regular expression.
func (f Folded) Matching(pattern string) Folded { return f.filter(pattern, true) }

// Without returns the stacks that do not match a regular expression.
func (f Folded) Without(pattern string) Folded { return f.filter(pattern, false) }

func (f Folded) filter(pattern string, want bool) Folded {
	expression, kept := regexp.MustCompile(pattern), Folded{}
	for stack, value := range f {
		if expression.MatchString(stack) == want {
			kept[stack] = value
		}
	}
	return kept
}

// RequireShare fails the test unless there are enough samples to judge, and at least share of them match.
func (f Folded) RequireShare(t testing.TB, share float64, pattern string) {
	t.Helper()
	const fewest = 30
	total, rest := f.Total(), f.Without(pattern)
	matched := total - rest.Total()
	if total < fewest || float64(matched) < share*float64(total) {
		t.Errorf("%d of %d match %s, want %.1f%%; the others:\n%s", matched, total, pattern, 100*share, rest)
	}
}

// RequireComplete fails the test unless at least share of the stacks reach their thread's first frame.
func (f Folded) RequireComplete(t testing.TB, share float64) {
	t.Helper()
	f.RequireShare(t, share, `^[^;]*($|;[^\[]|;\[[^i])`)
}

// String shows the heaviest stacks.
func (f Folded) String() string {
	const stacksShown, endShown = 12, 400
	stacks := make([]string, 0, len(f))
	for stack := range f {
		stacks = append(stacks, stack)
	}
	slices.SortFunc(stacks, func(a, b string) int { return cmp.Compare(f[b], f[a]) })
	var text strings.Builder
	for _, stack := range stacks[:min(len(stacks), stacksShown)] {
		value := f[stack]
		if len(stack) > 2*endShown {
			stack = stack[:endShown] + " … " + stack[len(stack)-endShown:]
		}
		fmt.Fprintf(&text, "%s %d\n", stack, value)
	}
	return text.String()
}
