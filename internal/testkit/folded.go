package testkit

import (
	"cmp"
	"fmt"
	"maps"
	"os"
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
	// After the process comes nothing, or a frame that does not start as "[incomplete" does.
	f.RequireShare(t, share, `^[^;]*($|;[^\[]|;\[[^i])`)
}

// RequireTotal fails the test unless the stacks that match add up to exactly this value.
func (f Folded) RequireTotal(t testing.TB, want int64, pattern string) {
	t.Helper()
	if got := f.Matching(pattern).Total(); got != want {
		t.Errorf("%s has %d, want %d; the profile:\n%s", pattern, got, want, f)
	}
}

// RequireNear is RequireTotal with a tolerance, which is a share of want. To want nothing fails, as it proves nothing.
func (f Folded) RequireNear(t testing.TB, want int64, tolerance float64, pattern string) {
	t.Helper()
	got := f.Matching(pattern).Total()
	if ratio := float64(got) / float64(want); want == 0 || ratio < 1-tolerance || ratio > 1+tolerance {
		t.Errorf("%s has %d, want within %g%% of %d; the profile:\n%s", pattern, got, 100*tolerance, want, f)
	}
}

// String shows the heaviest stacks.
func (f Folded) String() string {
	const stacksShown, endShown = 12, 400
	stacks := slices.SortedFunc(maps.Keys(f), func(a, b string) int { return cmp.Compare(f[b], f[a]) })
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
