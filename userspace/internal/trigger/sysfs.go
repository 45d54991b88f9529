package trigger

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// readLine returns the text of a kernel attribute, or "" if there is none.
func readLine(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

func namesIn(path ...string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(path...))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// parseRanges reads the kernel's lists of CPUs and of bits, such as "0-11,13-15".
func parseRanges(list string) (numbers []int, err error) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 16)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("%q is not a list of ranges", list)
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, int(n))
		}
	}
	return numbers, nil
}

func onlineCPUs() ([]int, error) {
	cpus, err := parseRanges(readLine("/sys/devices/system/cpu/online"))
	if err != nil {
		return nil, fmt.Errorf("read /sys/devices/system/cpu/online: %w", err)
	}
	return cpus, nil
}
