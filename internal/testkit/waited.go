package testkit

import (
	"regexp"
	"strconv"
	"testing"
)

// Waited adds up the lines "waited FUNCTION NANOSECONDS" in which a program has told what its own clock measured.
func Waited(t testing.TB, output, function string) (total int64) {
	t.Helper()
	for _, match := range regexp.MustCompile(`(?m)^waited `+function+` (\d+)$`).FindAllStringSubmatch(output, -1) {
		nanoseconds, _ := strconv.ParseInt(match[1], 10, 64)
		total += nanoseconds
	}
	if total == 0 {
		t.Fatalf("%s has not waited:\n%s", function, output)
	}
	return total
}
